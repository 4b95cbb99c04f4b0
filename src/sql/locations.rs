//! `CREATE`, `ALTER`, `DROP`, `DESCRIBE` and `SHOW` of storage credentials and external locations.

use lakeshift_core::storage::Credential;

use super::{Govern, Object, Parser, Statement};
use crate::error::{Result, bail};

const CREDENTIAL: &str = "STORAGE CREDENTIAL";
const LOCATION: &str = "EXTERNAL LOCATION";

#[derive(Debug)]
pub(crate) enum LocationStatement {
    CreateCredential {
        name: String,
        if_not_exists: bool,
        credential: Credential,
        comment: Option<String>,
    },
    CreateLocation {
        name: String,
        if_not_exists: bool,
        url: String,
        credential: String,
        comment: Option<String>,
    },
    SetCredential {
        location: String,
        credential: String,
    },
    DropCredential {
        name: String,
        if_exists: bool,
    },
    DropLocation {
        name: String,
        if_exists: bool,
        force: bool,
    },
    /// With a name it is `DESCRIBE`, and without one `SHOW`.
    Credentials(Option<String>),
    Locations(Option<String>),
}

impl Parser<'_> {
    pub(super) fn location_statement(&mut self) -> Result<Option<Statement>> {
        let statement = if self.eat_verb("CREATE", CREDENTIAL) {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
            self.expect("OPTIONS")?;
            let credential = Credential::from_options(self.properties(false)?)?;
            let comment = self.after("COMMENT", Self::string)?;
            LocationStatement::CreateCredential { name, if_not_exists, credential, comment }
        } else if self.eat_verb("CREATE", LOCATION) {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
            self.expect("URL")?;
            let url = self.string()?;
            self.expect("WITH")?;
            let credential = self.parenthesized(Self::credential_clause)?;
            let comment = self.after("COMMENT", Self::string)?;
            LocationStatement::CreateLocation { name, if_not_exists, url, credential, comment }
        } else if self.eat_verb("ALTER", LOCATION) {
            let location = self.object_name()?;
            if let Some(action @ Govern::SetOwner(_)) = self.owner_or_optimization()? {
                return Ok(Some(Statement::Govern(Object::Location(location), action)));
            }
            if !(self.at("SET STORAGE CREDENTIAL") || self.at("SET CREDENTIAL")) {
                bail!(
                    Unsupported,
                    "Of an external location, lakeshift can alter only the OWNER and the {CREDENTIAL}."
                );
            }
            self.eat("SET");
            LocationStatement::SetCredential { location, credential: self.credential_clause()? }
        } else if self.eat_verb("DROP", CREDENTIAL) {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
            self.refuse(&["FORCE"], "DROP STORAGE CREDENTIAL")?;
            LocationStatement::DropCredential { name, if_exists }
        } else if self.eat_verb("DROP", LOCATION) {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
            LocationStatement::DropLocation { name, if_exists, force: self.eat("FORCE") }
        } else if self.eat_verb("DESCRIBE", CREDENTIAL) || self.eat_verb("DESC", CREDENTIAL) {
            LocationStatement::Credentials(Some(self.object_name()?))
        } else if self.eat_verb("DESCRIBE", LOCATION) || self.eat_verb("DESC", LOCATION) {
            LocationStatement::Locations(Some(self.object_name()?))
        } else if self.eat("SHOW STORAGE CREDENTIALS") {
            LocationStatement::Credentials(None)
        } else if self.eat("SHOW EXTERNAL LOCATIONS") {
            LocationStatement::Locations(None)
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Location(statement)))
    }

    pub(super) fn object_name(&mut self) -> Result<String> {
        self.identifier().map(|name| name.to_lowercase())
    }

    fn eat_verb(&mut self, verb: &str, kind: &str) -> bool {
        self.eat(&format!("{verb} {kind}"))
    }

    fn credential_clause(&mut self) -> Result<String> {
        self.eat("STORAGE");
        self.expect("CREDENTIAL")?;
        self.object_name()
    }
}
