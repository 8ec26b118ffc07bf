//! Following edits of the certificates, the credentials, the address map and the address server's list.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use crossbeam_channel::RecvTimeoutError;

use super::lifecycle::Lifecycle;
use crate::config::Settings;
use crate::net::{AccessKeys, TlsAcceptor, parse_list};
use crate::routes::AddressMap;
use crate::util::followed_file::FollowedFile;

/// An edit takes two checks, and has to show within a second.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// What the files say now. Each is empty if its setting is unset.
#[derive(Default)]
pub struct FollowedFiles {
    pub access_keys: Arc<ArcSwap<AccessKeys>>,
    pub address_map: Arc<ArcSwap<AddressMap>>,
    /// On one line with no line end, as clients want it.
    pub name_servers: Arc<ArcSwap<String>>,
}

impl FollowedFiles {
    /// Also gives the files to [`follow`].
    pub fn open(settings: &Settings) -> Result<(Self, Vec<FollowedFile>), String> {
        let (all, mut files) = (Self::default(), Vec::new());
        if let Some(path) = &settings.credentials_file {
            files.push(FollowedFile::open(
                "credentialsFile",
                path,
                all.access_keys.clone(),
                AccessKeys::parse,
            )?);
        }
        if let Some(path) = &settings.broker_address_map_file {
            let ports = [&[settings.listen_port], &*settings.extra_listen_ports].concat();
            let parse =
                move |text: &str| AddressMap::parse(text).inspect(|map| warn_of_closed_ports(map, &ports));
            files.push(FollowedFile::open("brokerAddressMapFile", path, all.address_map.clone(), parse)?);
        }
        if let Some(path) = &settings.address_server_file {
            if settings.http_listen_address.is_none() {
                return Err("addressServerFile needs httpListenAddress".to_owned());
            }
            let list = all.name_servers.clone();
            files.push(FollowedFile::open("addressServerFile", path, list, parse_name_servers)?);
        }
        Ok((all, files))
    }
}

/// Blocks until the server stops.
pub fn follow(mut files: Vec<FollowedFile>, tls: &TlsAcceptor, lifecycle: &Lifecycle) {
    while lifecycle.stop_signal.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        tls.reload_if_changed();
        files.iter_mut().for_each(FollowedFile::reload_if_changed);
    }
}

/// It is easy to write the port that a NAT publishes, and not the one that it forwards to.
fn warn_of_closed_ports(map: &AddressMap, open: &[u16]) {
    for port in map.ports.iter().filter(|port| !open.contains(port)) {
        tracing::warn!(
            "brokerAddressMapFile has port:{port}, which is not listenPort or in extraListenPorts"
        );
    }
}

fn parse_name_servers(text: &str) -> Result<String, String> {
    let lines = text.split(['\r', '\n']).map(|line| line.split_once('#').map_or(line, |(list, _)| list));
    Ok(parse_list(&Vec::from_iter(lines).join(";").replace(',', ";"))?.join(";"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::followed_file::read_text;

    #[test]
    fn lists_as_people_save_them_are_the_same_list() {
        let utf16: Vec<u8> = "\u{feff}a:1\r\n[::1]:2".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let contents: [&[u8]; 6] = [
            b"a:1;[::1]:2",
            b"a:1, [::1]:2,",
            b" a:1 ; [::1]:2 ;\n\n",
            b"\xef\xbb\xbfa:1\r\n[::1]:2\r\na:1\r\n",
            b"# \xc9\xcf\xba\xa3; old:3\na:1  # rack 1\n\t[::1]:2",
            &utf16,
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for content in contents {
            std::fs::write(&file, content).unwrap();
            assert_eq!(parse_name_servers(&read_text(file.path()).unwrap()).as_deref(), Ok("a:1;[::1]:2"));
        }
    }

    #[test]
    fn one_bad_entry_spoils_the_list() {
        assert!(parse_name_servers("a:1\nb").unwrap_err().starts_with(r#""b" is not host:port"#));
        assert_eq!(parse_name_servers("# nothing\n").unwrap_err(), "the list is empty");
    }
}
