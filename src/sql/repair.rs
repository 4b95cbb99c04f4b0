//! `FSCK REPAIR TABLE` and `MSCK REPAIR TABLE`.

use super::{Parser, Statement};
use crate::error::{Result, bail};

impl Parser<'_> {
    pub(super) fn repair(&mut self) -> Result<Option<Statement>> {
        if self.eat("FSCK") {
            self.expect("REPAIR TABLE")?;
            let name = self.name_or_path()?;
            self.refuse(&["METADATA ONLY", "VERIFY ALL FILES"], "FSCK")?;
            return Ok(Some(Statement::Fsck { name, dry_run: self.eat("DRY RUN") }));
        }
        if !self.eat("MSCK REPAIR TABLE") {
            return Ok(None);
        }
        let name = self.name()?;
        if !self.eat("SYNC METADATA") {
            bail!(
                Unsupported,
                "lakeshift has MSCK REPAIR TABLE only with SYNC METADATA. A Delta log lists its partitions."
            );
        }
        Ok(Some(Statement::SyncMetadata(name)))
    }
}
