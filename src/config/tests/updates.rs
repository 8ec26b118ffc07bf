use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::*;

fn live(file: &ConfigFile) -> LiveConfig {
    LiveConfig::new(Config::from_file(&file.path).unwrap())
}

#[test]
fn only_the_named_keys_change_in_the_file() {
    let cases: [(&[u8], &str, &[u8]); 7] = [
        (b"", "maxTopics=7\nnoSuchKey=1", b"maxTopics=7\n"),
        (b"# \xb6\xcb\r\nother : 1", "maxTopics=7", b"# \xb6\xcb\r\nother : 1\r\nmaxTopics=7\r\n"),
        (
            b"\xef\xbb\xbfmaxTopics 1\n#maxTopics=2\n",
            "maxTopics=7",
            b"\xef\xbb\xbfmaxTopics=7\n#maxTopics=2\n",
        ),
        (b"maxTopics=1\\\n  0\na=b\nmaxTopics=2", "maxTopics=7", b"maxTopics=7\na=b\nmaxTopics=7\n"),
        (b"maxTopics=1 # \xb6\xcb\n", "maxTopics=7", b"# \xb6\xcb\nmaxTopics=7\n"),
        (b"a=b\\", "maxTopics=7", b"a=b\\\n\nmaxTopics=7\n"),
        (b"com.rocketmq.remoting.frameMaxLength=2000\n", "frameMaxLength=3000", b"frameMaxLength=3000\n"),
    ];
    for (before, body, after) in cases {
        let file = ConfigFile::new(before);
        let updated = live(&file).update(body.as_bytes()).unwrap();
        assert_eq!((updated.keys.len(), updated.warning), (1, None));
        assert_eq!(
            fs::read(&file.path).unwrap().escape_ascii().to_string(),
            after.escape_ascii().to_string()
        );
        assert_eq!(fs::read(crate::util::durable::backup_path(&file.path)).unwrap(), before);
    }
}

#[test]
fn a_refused_update_changes_nothing() {
    let content = "configBlackList=maxTopics; com.rocketmq.remoting.frameMaxLength\n";
    let file = ConfigFile::new(content);
    let config = live(&file);
    let before = config.to_properties();
    let update =
        |line: &str| config.update(format!("orderMessageEnable=true\n{line}").as_bytes()).unwrap_err();
    let forbidden = "configBlackList configStorePath kvConfigPath rocketmqHome rocketmq.home.dir bindAddress \
        listenPort adminAllowList brokerAllowList rocketmq.namesrv.addr tls.server.mode tls.new useTLS \
        enableControllerInNamesrv controllerDLegerPeers productEnvName maxTopics frameMaxLength kvConfig\\u0050ath";
    for key in forbidden.split(' ') {
        assert_eq!(update(&format!("{key}=1")), UpdateError::Forbidden, "{key}");
    }
    for (line, named) in [
        ("waitSecondsForService=abc", "waitSecondsForService"),
        ("serverWorkerThreads=a\\nkvConfigPath=/tmp/x", "serverWorkerThreads"),
        ("clusterTest=true", "rocketmq.namesrv.addr"),
        ("a=\\uZZ", "string2Properties error"),
    ] {
        assert!(matches!(update(line), UpdateError::Invalid(remark) if remark.contains(named)), "{line}");
    }
    assert_eq!(config.to_properties(), before);
    assert_eq!(fs::read_to_string(&file.path).unwrap(), content);
}

#[test]
fn a_setting_that_waits_for_a_restart_is_listed_but_not_yet_in_effect() {
    let file = ConfigFile::new("rocketmq.namesrv.addr=127.0.0.1:1\n");
    let config = live(&file);
    config.update(b"clusterTest=true").unwrap();
    config.update(b"maxTopics=7").unwrap();
    assert_eq!((config.current().cluster_test, config.current().max_topics), (false, 7));
    assert!(config.to_properties().contains("clusterTest=true\n"));
    assert!(file.settings().cluster_test);
}

#[test]
fn on_a_read_only_file_the_change_applies_with_a_warning() {
    let file = ConfigFile::new("# mounted\n");
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o444)).unwrap();
    let config = live(&file);
    let warning = config.update(b"orderMessageEnable=true").unwrap().warning.unwrap();
    assert!(warning.contains("will not survive a restart"), "{warning}");
    assert!(config.current().order_message_enable);
    assert_eq!(fs::read_to_string(&file.path).unwrap(), "# mounted\n");
}

proptest! {
    /// No value can smuggle in a key, swallow the next line, or stop the next start.
    #[test]
    fn a_restart_finds_what_an_update_left(value in r"([\\nru0aA=:#! \n\r\t\x0c\u{85}\u{2028}世🚀]|maxTopics=1){0,12}") {
        let file = ConfigFile::new("serverWorkerThreads=a\nlistenPort=1\n");
        let config = live(&file);
        let _ = config.update(format!("serverWorkerThreads={value}").as_bytes());
        prop_assert_eq!(live(&file).to_properties(), config.to_properties());
    }
}
