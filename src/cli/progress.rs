//! The progress bar of a copy. It is drawn on standard error, and only if that is a terminal.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::Progress;
use indicatif::ProgressStyle;

const TEMPLATE: &str = "{wide_bar} {msg} files  {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left";

#[derive(Clone, Default)]
pub struct ProgressBar(Arc<Mutex<Option<indicatif::ProgressBar>>>);

impl ProgressBar {
    pub fn observer(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let (shared, visible) = (self.clone(), std::io::stderr().is_terminal());
        move |progress| {
            if visible {
                shared.show(progress);
            }
        }
    }

    fn show(&self, progress: Progress) {
        let mut bar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A copy starts at zero. Anything else without a bar is from a worker of an interrupted statement.
        if bar.is_none() && progress.files_done == 0 && progress.bytes_done == 0 {
            let style =
                ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
            bar.insert(indicatif::ProgressBar::new(progress.bytes_total).with_style(style))
                .enable_steady_tick(Duration::from_millis(200));
        }
        if let Some(bar) = &*bar {
            bar.set_message(format!("{}/{}", progress.files_done, progress.files_total));
            bar.set_length(progress.bytes_total);
            bar.set_position(progress.bytes_done);
        }
    }

    pub fn clear(&self) {
        if let Some(bar) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}
