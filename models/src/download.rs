//! Downloads a file from the Hugging Face hub once, into the hub's usual cache.

use std::path::PathBuf;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFResult};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed)
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}

pub fn download(model: &str, file: &str) -> HFResult<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    repository.download_file().filename(file).local_files_only(true).send().or_else(|_| {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")
            .expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
        repository
            .download_file()
            .filename(file)
            .progress(Bar(bar.with_finish(ProgressFinish::AndClear)))
            .send()
    })
}
