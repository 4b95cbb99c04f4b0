//! `SET` and `RESET`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::operations::RowStream;

use crate::error::{Result, bail};
use crate::exec::{Key, Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{self, Setting};

#[derive(Debug, PartialEq)]
enum Choose {
    Set(Key, String),
    Reset(Key),
    ResetAll,
}

row! {
    struct Shown { key: String, value: Option<String> }
}

impl Planner<'_> {
    pub(crate) async fn setting(&self, setting: Setting) -> Result<LogicalPlan> {
        match setting {
            Setting::Set { key, .. } | Setting::Reset(Some(key)) if self.is_host_key(&key) => {
                Ok(self.host.statement_to_plan(sql::parse_for_datafusion(self.text)?).await?)
            }
            Setting::Show(Some(key)) if self.is_host_key(&key) => {
                let mut entries = self.host.config_options().entries().into_iter();
                let Some(entry) = entries.find(|entry| entry.key.eq_ignore_ascii_case(&key)) else {
                    bail!(Unsupported, "DataFusion has no setting {key}. Its manual lists the settings.");
                };
                self.answer("ShowSettings", key, [Shown { key: entry.key, value: entry.value }])
            }
            Setting::Set { key, value } => {
                let key = Key::named(&key)?;
                let value = key.check(&value)?;
                self.request(Choose::Set(key, value))
            }
            Setting::Reset(Some(key)) => self.request(Choose::Reset(Key::named(&key)?)),
            Setting::Reset(None) => self.request(Choose::ResetAll),
            Setting::Show(Some(key)) => {
                let value = Some(self.scope.choices().value(&Key::named(&key)?).to_owned());
                self.answer("ShowSettings", key.clone(), [Shown { key, value }])
            }
            Setting::Show(None) => {
                let rows =
                    self.scope.choices().0.into_iter().map(|(key, value)| Shown { key, value: Some(value) });
                self.answer("ShowSettings", "all", rows)
            }
        }
    }

    /// Whether it is DataFusion's, or that of an extension which the app has registered.
    fn is_host_key(&self, key: &str) -> bool {
        let Some((prefix, _)) = key.split_once('.') else { return false };
        let mut extensions = self.host.config_options().extensions.iter();
        prefix.eq_ignore_ascii_case("datafusion")
            || (Key::named(key).is_err() && extensions.any(|(name, _)| name == prefix))
    }
}

impl Request for Choose {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Set(key, value) => ("Set", format!("{}={value}", key.name)),
            Self::Reset(key) => ("Reset", key.name.clone()),
            Self::ResetAll => ("Reset", "all".to_owned()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::done(async move {
            scope.choose(|choices| match self {
                Self::Set(key, value) => _ = choices.0.insert(key.name.clone(), value.clone()),
                Self::Reset(key) => _ = choices.0.remove(&key.name),
                Self::ResetAll => choices.0.clear(),
            });
            Ok(())
        })
    }

    fn keeps_names(&self) -> bool {
        true
    }
}
