//! The address server's list, which follows its file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tracing::{info, warn};

use crate::net::parse_list;

const CHECK_INTERVAL: Duration = Duration::from_millis(400);
const FILE_BYTES_MAX: u64 = 64 << 10;

pub struct AddressList {
    path: PathBuf,
    /// On one line with no line end, as clients want it.
    text: ArcSwap<String>,
}

impl AddressList {
    pub fn open(path: &Path) -> Result<Self, String> {
        Ok(Self { text: ArcSwap::from_pointee(read(path)?), path: path.to_owned() })
    }

    pub fn text(&self) -> String {
        self.text.load().to_string()
    }

    pub async fn follow_edits(self: Arc<Self>) {
        let (mut handled, mut previous) = (Ok(self.text()), Ok(self.text()));
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let path = self.path.clone();
            let Ok(current) = tokio::task::spawn_blocking(move || read(&path)).await else { return };
            // The first half of a list may be a valid list, so a reading counts only once it repeats.
            if current == previous && current != handled {
                match &current {
                    Ok(text) => {
                        info!("the address server now lists {text}");
                        self.text.store(Arc::new(text.clone()));
                    }
                    Err(error) => warn!("{error}; the address server keeps its last good list"),
                }
                handled.clone_from(&current);
            }
            previous = current;
        }
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let list = match File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 > FILE_BYTES_MAX => Err(format!("it has more than {FILE_BYTES_MAX} bytes")),
        Ok(_) => parse(&bytes),
        Err(error) => Err(error.to_string()),
    };
    list.map_err(|cause| format!("cannot use addressServerFile {}: {cause}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<String, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let lines: Vec<_> =
        text.lines().map(|line| line.split_once('#').map_or(line, |(list, _)| list)).collect();
    Ok(parse_list(&lines.join(";"))?.join(";"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them_give_the_same_list() {
        let utf16: Vec<u8> = "\u{feff}a:1\r\n[::1]:2".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files: [&[u8]; 5] = [
            b"a:1;[::1]:2",
            b" a:1 ; [::1]:2 ;\n\n",
            b"\xef\xbb\xbfa:1\r\n[::1]:2\r\na:1\r\n",
            b"# \xc9\xcf\xba\xa3; old:3\na:1  # rack 1\n\t[::1]:2",
            &utf16,
        ];
        for file in files {
            assert_eq!(parse(file).as_deref(), Ok("a:1;[::1]:2"));
        }
    }

    #[test]
    fn one_bad_entry_spoils_the_file() {
        assert!(parse(b"a:1\nb").unwrap_err().starts_with(r#""b" is not host:port"#));
        assert_eq!(parse(b"# nothing\n").unwrap_err(), "the list is empty");
    }
}
