//! What the catalog decides about an object: grants, its owner, predictive optimization, and the metastore's windows.

use lakeshift_core::catalog::{Privilege, Window, check_principal};
use lakeshift_core::clock::{self, Millis};

use super::{Name, Namespace, NamespaceAction, Parser, Statement};
use crate::error::{Result, bail};

/// What can have an owner and grants.
#[derive(Clone, Debug)]
pub(crate) enum Object {
    Namespace(Namespace),
    /// A table or a view.
    Table(Name),
    /// An external location.
    Location(String),
}

#[derive(Debug)]
pub(crate) enum Govern {
    Grant {
        privileges: Vec<Privilege>,
        principal: String,
    },
    Revoke {
        privileges: Vec<Privilege>,
        principal: String,
    },
    /// `None` inherits.
    SetOptimization(Option<bool>),
    SetOwner(String),
    ShowGrants {
        principal: Option<String>,
    },
}

impl Parser<'_> {
    pub(super) fn govern(&mut self) -> Result<Option<Statement>> {
        let revokes = self.at("REVOKE");
        let (object, action) = if self.eat("GRANT") || self.eat("REVOKE") {
            let (privileges, object) = (self.separated(Self::privilege)?, self.on_object()?);
            self.expect(if revokes { "FROM" } else { "TO" })?;
            let principal = self.principal()?;
            self.refuse(&["WITH GRANT OPTION"], "GRANT")?;
            match revokes {
                true => (object, Govern::Revoke { privileges, principal }),
                false => (object, Govern::Grant { privileges, principal }),
            }
        } else if self.eat("SHOW GRANTS") || self.eat("SHOW GRANT") {
            let principal = (!self.at("ON")).then(|| self.principal()).transpose()?;
            (self.on_object()?, Govern::ShowGrants { principal })
        } else if self.eat("ALTER METASTORE") {
            return self.windows().map(|windows| Some(Statement::SetWindows(windows)));
        } else if ["ALTER CATALOG", "ALTER SCHEMA", "ALTER DATABASE"].iter().any(|words| self.at(words)) {
            self.eat("ALTER");
            let object = self.object()?;
            if let Object::Namespace(target) = &object
                && let Some(clause) = self.move_clause()?
            {
                return Ok(Some(Statement::Namespace(target.clone(), NamespaceAction::MoveTables(clause))));
            }
            if let Object::Namespace(target) = &object
                && let Some(dry_run) = self.promote_clause()?
            {
                return Ok(Some(Statement::Namespace(target.clone(), NamespaceAction::Promote { dry_run })));
            }
            let Some(action) = self.owner_or_optimization()? else {
                bail!(
                    Unsupported,
                    "Of a catalog or a schema, lakeshift can alter only the OWNER and PREDICTIVE OPTIMIZATION. Both \
                     also have SET MANAGED and UNSET MANAGED, and a schema has PROMOTE."
                );
            };
            (object, action)
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Govern(object, action)))
    }

    /// The clauses that `ALTER` has for every kind of object.
    pub(super) fn owner_or_optimization(&mut self) -> Result<Option<Govern>> {
        if self.eat("OWNER TO") || self.eat("SET OWNER TO") {
            return Ok(Some(Govern::SetOwner(self.principal()?)));
        }
        let settings = [("ENABLE", Some(true)), ("DISABLE", Some(false)), ("INHERIT", None)];
        let found =
            settings.into_iter().find(|(word, _)| self.eat(&format!("{word} PREDICTIVE OPTIMIZATION")));
        Ok(found.map(|(_, setting)| Govern::SetOptimization(setting)))
    }

    fn privilege(&mut self) -> Result<Privilege> {
        let spelled = |privilege: &Privilege| {
            self.eat(privilege.name()) || self.eat(&privilege.name().replace(' ', "_"))
        };
        match Privilege::EACH.into_iter().find(spelled) {
            Some(privilege) => Ok(privilege),
            None if self.eat("ALL") => Ok(Privilege::All),
            None if self.at_end() || self.at("ON") => self.expected("a privilege"),
            None => bail!(
                Unsupported,
                "lakeshift has no privilege {} …. It has {}.",
                self.peek(0).to_string().to_uppercase(),
                Privilege::EACH.map(Privilege::name).join(", ")
            ),
        }
    }

    fn on_object(&mut self) -> Result<Object> {
        self.expect("ON")?;
        if self.at("METASTORE TO") || self.at("METASTORE FROM") || self.at("STORAGE CREDENTIAL") {
            bail!(
                Unsupported,
                "lakeshift has grants on catalogs, schemas, tables, views and external locations only."
            );
        }
        if self.eat("EXTERNAL LOCATION") {
            return self.object_name().map(Object::Location);
        }
        self.object()
    }

    fn object(&mut self) -> Result<Object> {
        if let Some(is_catalog) = self.namespace_word() {
            return self.namespace(is_catalog).map(Object::Namespace);
        }
        _ = self.eat_before_name("TABLE") || self.eat_before_name("VIEW");
        self.name().map(Object::Table)
    }

    pub(super) fn principal(&mut self) -> Result<String> {
        let name = self.word_or_string()?;
        Ok(check_principal(&name).map(|()| name)?)
    }

    fn windows(&mut self) -> Result<Vec<(Window, Millis)>> {
        self.expect("SET PROPERTIES")?;
        let window = |(key, value): (String, String)| {
            let Some(window) =
                Window::EACH.into_iter().find(|window| window.name().eq_ignore_ascii_case(&key))
            else {
                bail!(
                    InvalidArgument,
                    "The metastore has no property {key:?}. It has {}.",
                    Window::EACH.map(Window::name).join(", ")
                );
            };
            match clock::parse_span(&value) {
                Some(span) => Ok((window, span)),
                None => bail!(
                    InvalidArgument,
                    "{value:?} is no span of time for {key}. Write one like '14 days' or '36 hours'."
                ),
            }
        };
        self.properties(false)?.into_iter().map(window).collect()
    }
}
