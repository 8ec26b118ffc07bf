use super::*;
use crate::test_support::captured_log::{assert_lines, logged};

#[test]
fn files_as_people_type_them_read_like_a_clean_one() {
    let clean = "listenPort=9877\norderMessageEnable=true\nproductEnvName=east\n";
    let typed: [Vec<u8>; 11] = [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        format!("\u{feff}# joined\n\u{feff}{}", clean.replace('\n', "\n\u{feff}")).into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# \xb6\xcb\xbf\xda \x95\\\n", clean.as_bytes()].concat(),
        format!("# 端口 C:\\users\\mq\n! old\n\u{3000}# indented\n\u{a0}\n{clean}").into(),
        "  listenPort = 9877 \n\torderMessageEnable : TRUE\t\nproductEnvName east\u{a0}".into(),
        "listenPort=98\\\n   77\norderMessageEnable=True\nproductEnvName=\\u0065ast".into(),
        "listenPort:9877\n\n\norderMessageEnable:true\nproductEnvName=east\\".into(),
    ];
    for content in typed {
        let (settings, log) = logged(|| ConfigFile::new(&content).settings());
        let read = (settings.listen_port, settings.order_message_enable, settings.product_env_name.as_str());
        assert_eq!(read, (9877, true, "east"), "{}", content.escape_ascii());
        assert_lines(&log, &[]);
    }
}

#[test]
fn a_comment_after_a_value_is_understood_with_a_warning() {
    let file = ConfigFile::new("listenPort=9877  # ours\nclusterTest=true#x\nkvConfigPath=/a #b\n");
    let (settings, log) = logged(|| file.settings());
    assert_eq!((settings.listen_port, settings.cluster_test), (9877, true));
    assert_eq!(settings.kv_config_path, Path::new("/a #b"));
    assert_lines(
        &log,
        &[":1: listenPort is read as \"9877\", but the Java server ignores", ":2:", "is literally"],
    );
}

#[test]
fn shell_habits_in_a_path_are_text_with_a_warning() {
    for path in ["\"/data/kv.json\"", "~/kv.json", "${user.home}/kv.json"] {
        let (settings, log) = logged(|| ConfigFile::new(format!("kvConfigPath={path}")).settings());
        assert_eq!(settings.kv_config_path, Path::new(path));
        assert_lines(&log, &[":1: kvConfigPath is literally"]);
    }
}

#[test]
fn doubtful_keys_are_reported() {
    let file = ConfigFile::new(
        "listenprot=1\nserverWorkerThreads=32\nclientWorkerThreads=2\nmaxTopics=5\nmaxTopics=6\n\
         tls.server.keyPassword：hunter2\nBrokerAllowList=10.0.0.1\ndeleteWhen=04",
    );
    let (settings, log) = logged(|| file.settings());
    assert_eq!(
        (settings.listen_port, settings.max_topics, settings.broker_allow_list.is_unset()),
        (9876, 6, false)
    );
    assert_eq!(Key::unknown("deleteWhen"), "unknown key \"deleteWhen\" is ignored");
    let expected = [
        ":1: unknown key \"listenprot\" is ignored; the nearest known key is listenPort",
        ":5: maxTopics is also set on line 4",
        ":6: unknown key \"tls.server.keyPassword：\"",
        ":7: BrokerAllowList is read as brokerAllowList, but the Java server ignores",
        ":8: unknown key \"deleteWhen\"",
        "no effect in Waypost: clientWorkerThreads, serverWorkerThreads",
    ];
    assert_lines(&log, &expected);
}

#[test]
fn an_unreadable_value_is_named_with_its_file_and_line() {
    let cases: &[(&[u8], &str)] = &[
        (b"listenPort=98760", "\"98760\" for listenPort: expected a number from 0 to 65535"),
        (b"listenPort=", "for listenPort"),
        (b"clusterTest=yes", "for clusterTest: expected true or false"),
        (b"frameMaxLength=32M", "for frameMaxLength: expected a whole number"),
        (b"maxBrokers=65536", "for maxBrokers: expected a number from 1 to 65535"),
        (b"bindAddress=0.0.0.0:9876", "for bindAddress"),
        (b"adminAllowList=10.0.0.*", "for adminAllowList"),
        (b"kvConfigPath=/\xca\xfd\xbe\xdd", "for kvConfigPath: it is not UTF-8"),
        (b"kvConfigPath=C:\\users", "four hex digits"),
        #[cfg(not(feature = "controller"))]
        (b"enableControllerInNamesrv=true", "no Controller"),
    ];
    for &(line, expected) in cases {
        let file = ConfigFile::new([b"# first\n", line].concat());
        let message = Config::from_file(&file.path).unwrap_err().to_string();
        assert!(message.contains("namesrv.conf:2: ") && message.contains(expected), "{message}");
    }
}

#[test]
fn an_alias_sets_its_key() {
    let mut config = Config::default();
    config.set("com.rocketmq.remoting.frameMaxLength", "33554432").unwrap();
    assert_eq!(config.settings().frame_max_length, 32 << 20);
}

#[test]
fn the_listing_reads_back_as_itself() {
    let listing = Settings::default().to_properties();
    let mut settings = ConfigFile::new(&listing).settings();
    settings.config_store_path = Settings::default().config_store_path;
    assert_eq!(settings.to_properties(), listing);
}

#[test]
fn secrets_and_unknown_keys_are_never_shown() {
    let keys = ["tls.server.keyPassword", "tls.client.keyPassword", "socksProxyConfig", "ourToken"];
    let file = ConfigFile::new(keys.map(|key| format!("{key}=hunter2 #1\n")).concat());
    let (settings, log) = logged(|| file.settings());
    assert_eq!(settings.tls_server_key_password.expose(), Some("hunter2 #1"));
    let error = Config::default().set(keys[0], "hunter2\u{1}").unwrap_err();
    let shown = format!("{} {settings:?} {log:?} {error}", settings.to_properties());
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn the_tls_file_overrides_only_what_it_may() {
    let file = ConfigFile::new("tls.test.mode.enable=false\ntls.server.mode=enforcing\nlistenPort=1\n");
    let base = Settings { tls_config_file: file.path.clone(), ..Settings::default() };
    let (settings, log) = logged(|| base.with_tls_file().unwrap());
    assert!(!settings.tls_test_mode_enable);
    assert_eq!((settings.tls_server_mode.0.as_str(), settings.listen_port), ("permissive", 9876));
    assert_lines(&log, &[":2: tls.server.mode is ignored", ":3: listenPort is ignored"]);
}
