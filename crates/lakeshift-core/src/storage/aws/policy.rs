//! The session policy that limits temporary keys to one table.

use serde_json::{Value, json};

use crate::error::{Result, bail};
use crate::storage::Location;

/// In characters, on Amazon and on MinIO.
const LONGEST: usize = 2048;

/// What temporary keys are for.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    pub table: Location,
    /// Absent for keys that only read.
    pub writes: Option<Writes>,
    /// Folders elsewhere whose files the table reads. They can be neither listed nor changed.
    pub sources: Vec<Location>,
}

/// Keys that write can put files anywhere in the table's folder, and delete none, but for these two folders in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Writes {
    pub deletable: Location,
    pub read_only: Location,
}

/// Who reads the policy.
#[derive(Clone, Copy, Debug)]
pub(super) enum Dialect<'a> {
    Amazon {
        /// The second part of an ARN, such as `aws` or `aws-cn`.
        partition: &'a str,
    },
    Other,
}

impl Reach {
    pub(super) fn policy(&self, dialect: Dialect<'_>) -> Result<String> {
        let Self { table, writes, sources } = self;
        let root = dialect.arn(table)?;
        // Hadoop asks whether a folder is an object before it lists it.
        let mut readable = vec![root.clone(), format!("{root}/*")];
        for source in sources {
            readable.push(format!("{}/*", dialect.arn(source)?));
        }
        // Without the slash, the keys for `orders` would list `orders_2026` too.
        let listable = if table.key().is_empty() { "*".into() } else { format!("{}/*", dialect.key(table)?) };
        let mut statements = vec![
            json!({ "Effect": "Allow", "Action": "s3:GetObject", "Resource": readable }),
            json!({
                "Effect": "Allow",
                "Action": "s3:ListBucket",
                "Resource": dialect.arn(&table.with_key(String::new()))?,
                "Condition": { "StringLike": { "s3:prefix": listable } },
            }),
        ];
        if let Some(Writes { deletable, read_only }) = writes {
            statements.extend([
                json!({
                    "Effect": "Allow",
                    "Action": ["s3:PutObject", "s3:AbortMultipartUpload"],
                    "Resource": format!("{root}/*"),
                }),
                // A name that ends in a slash is one of Hadoop's folder markers.
                json!({
                    "Effect": "Allow",
                    "Action": "s3:DeleteObject",
                    "Resource": [format!("{}/*", dialect.arn(deletable)?), format!("{root}/"), format!("{root}/*/")],
                }),
                json!({
                    "Effect": "Deny",
                    "Action": "s3:PutObject",
                    "Resource": format!("{}/*", dialect.arn(read_only)?),
                }),
            ]);
        }
        if let Dialect::Amazon { .. } = dialect {
            // For a bucket that KMS encrypts. The role still decides which of its keys may be used.
            statements.push(json!({
                "Effect": "Allow",
                "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
                "Resource": "*",
                "Condition": { "StringLike": { "kms:ViaService": "s3.*" } },
            }));
        }
        let policy = as_ascii(&json!({ "Version": "2012-10-17", "Statement": statements }));
        if policy.len() > LONGEST {
            let way_out = match sources.len() {
                0 => "Give it a shorter location, with ALTER TABLE … SET MANAGED or a DEEP CLONE".into(),
                count => format!(
                    "It reads {count} other folders. Copy their files into it with ALTER TABLE … DETACH"
                ),
            };
            bail!(
                LimitExceeded,
                "Keys for {table} would need a policy of {} characters, and STS takes {LONGEST}. {way_out}.",
                policy.len()
            );
        }
        Ok(policy)
    }
}

impl Dialect<'_> {
    fn arn(self, folder: &Location) -> Result<String> {
        let partition = if let Self::Amazon { partition } = self { partition } else { "aws" };
        let bucket = self.literal(folder.origin().trim_start_matches("s3://"), folder)?;
        let slash = if folder.key().is_empty() { "" } else { "/" };
        Ok(format!("arn:{partition}:s3:::{bucket}{slash}{}", self.key(folder)?))
    }

    fn key(self, folder: &Location) -> Result<String> {
        self.literal(folder.key(), folder)
    }

    /// A pattern that matches `text` alone. In a policy, `*` and `?` are wildcards and `${` starts a variable.
    fn literal(self, text: &str, folder: &Location) -> Result<String> {
        match self {
            Self::Amazon { .. } => {
                let escape = |c: char| if "*?$".contains(c) { format!("${{{c}}}") } else { c.into() };
                Ok(text.chars().map(escape).collect())
            }
            // MinIO has no escapes, and takes the `*` of Amazon's `${*}` as a wildcard.
            Self::Other if text.contains(['*', '?']) || text.contains("${") => bail!(
                Unsupported,
                "This store cannot limit keys to {folder}, since its policies have no way to spell `*`, `?` or `${{`. \
                 Give the table a location without those, with ALTER TABLE … SET MANAGED or a DEEP CLONE."
            ),
            Self::Other => Ok(text.to_owned()),
        }
    }
}

/// STS refuses a policy with a character beyond Latin-1, and JSON can escape any.
fn as_ascii(policy: &Value) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    policy.to_string().encode_utf16().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorClass;
    use crate::storage::Use;

    const AMAZON: Dialect = Dialect::Amazon { partition: "aws-cn" };

    fn reach(key: &str, usage: Use) -> Reach {
        let table = Location::parse("s3a://b").unwrap().with_key(key.into());
        let writes = Writes { deletable: table.child("_delta_log"), read_only: table.child("_lakeshift") };
        Reach { table, writes: (usage == Use::Write).then_some(writes), sources: Vec::new() }
    }

    fn statements(reach: &Reach, dialect: Dialect) -> Value {
        let policy = reach.policy(dialect).unwrap();
        assert!(policy.is_ascii(), "{policy}");
        serde_json::from_str::<Value>(&policy).unwrap()["Statement"].take()
    }

    #[test]
    fn a_path_stays_text_in_amazons_policy() {
        let statements = statements(&reach("a*/b?/${aws:userid}/\"é\\表😀", Use::Read), AMAZON);
        let escaped = "a${*}/b${?}/${$}{aws:userid}/\"é\\表😀";
        assert_eq!(statements[0]["Resource"][1], format!("arn:aws-cn:s3:::b/{escaped}/*"));
        assert_eq!(statements[1]["Condition"]["StringLike"]["s3:prefix"], format!("{escaped}/*"));
        assert_eq!(statements[2]["Action"][0], "kms:Decrypt");
    }

    #[test]
    fn a_path_that_another_store_would_take_for_a_pattern_is_refused() {
        for key in ["a*", "a?", "${aws:username}"] {
            assert_eq!(
                reach(key, Use::Read).policy(Dialect::Other).unwrap_err().class(),
                ErrorClass::Unsupported
            );
        }
        assert_eq!(
            statements(&reach("a$b", Use::Read), Dialect::Other)[0]["Resource"][1],
            "arn:aws:s3:::b/a$b/*"
        );
    }

    #[test]
    fn a_table_can_be_a_whole_bucket() {
        let statements = statements(&reach("", Use::Write), Dialect::Other);
        assert_eq!(statements[0]["Resource"][1], "arn:aws:s3:::b/*");
        assert_eq!(statements[1]["Condition"]["StringLike"]["s3:prefix"], "*");
        assert_eq!(statements[4]["Resource"], "arn:aws:s3:::b/_lakeshift/*");
    }

    #[test]
    fn a_policy_beyond_the_limit_is_refused_and_never_widened() {
        let mut reach = reach(&"x".repeat(100), Use::Write);
        assert!(reach.policy(AMAZON).is_ok());
        reach.sources = (0..20).map(|number| reach.table.with_key(format!("{number:0100}"))).collect();
        let error = reach.policy(AMAZON).unwrap_err();
        assert_eq!(error.class(), ErrorClass::LimitExceeded);
        assert!(
            error.message().contains("20 other folders") && error.message().contains("DETACH"),
            "{error}"
        );
    }
}
