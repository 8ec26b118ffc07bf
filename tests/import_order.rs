//! Imports run one way: a module may use only those before it in its list. Unit tests are exempt.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// So `net` knows no routes, KV or producer, and the Controller knows nothing of the name server.
const CRATE: &str = "util wire config net controller routes kv client server bench cli test_support";
const SERVER: &str = "lifecycle memory_trim threads metrics broker_history events held_back held_drains files lookup watch \
                      fair_share client_activity worker_load mailbox budget pool shared_bodies outgoing prober peer_state name_server client_report \
                      health problems diagnosis background peers requests workers http running startup fuzz";
const BACKGROUND: &str = "expiry questions route_events writer watch_table watcher";
const WORKERS: &str = "context acceptor tls_session transport large_frame output_queue waits jobs input_buffer dispatch \
                       connection event_loop";

#[test]
fn each_module_uses_only_those_before_it() {
    let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
    for (parent, order) in
        [("", CRATE), ("server", SERVER), ("server background", BACKGROUND), ("server workers", WORKERS)]
    {
        let (parent, order): (Vec<_>, Vec<_>) =
            (parent.split_whitespace().collect(), order.split(' ').collect());
        let child =
            |path: &[String]| path.get(parent.len()).filter(|_| path[..parent.len()] == parent).cloned();
        let rank = |name: &str| order.iter().position(|listed| *listed == name);
        let mut imports_seen = 0;
        for (file, module) in &sources {
            let Some(user) = child(module) else { continue };
            assert!(rank(&user).is_some(), "give {user} of {parent:?} a place in its list");
            for used in imports(file, module).iter().filter_map(|path| child(path)) {
                imports_seen += 1;
                assert!(
                    rank(&used).is_some() && rank(&used) <= rank(&user),
                    "{} uses {used}",
                    file.display()
                );
            }
        }
        assert!(imports_seen > 0, "no imports were found in {parent:?}");
    }
}

/// Each source file with the path of its module.
fn sources(folder: &Path, module: &[String]) -> Vec<(PathBuf, Vec<String>)> {
    let mut found = Vec::new();
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = [module, std::slice::from_ref(&name)].concat();
        match &*name {
            "tests" => {}
            _ if file.is_dir() => found.extend(sources(&file, &own)),
            _ if file.extension().is_none_or(|extension| extension != "rs") => {}
            "mod" | "lib" | "main" => found.push((file, module.to_vec())),
            _ => found.push((file, own)),
        }
    }
    found
}

/// Every `crate::` and `super::` path in a file's code, from the crate's root.
fn imports(file: &Path, module: &[String]) -> Vec<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new(r"//.*|pub\(in .*?\)").unwrap().replace_all(code, "");
    let mut paths = Vec::new();
    for found in Regex::new(r"\b((?:crate|super)::(?:\w+::)*)(\w+|\{[^}]*)").unwrap().captures_iter(&code) {
        for last in found[2].trim_start_matches('{').split(',').map(str::trim).filter(|last| !last.is_empty())
        {
            let mut path = module.to_vec();
            for segment in found[1].split_terminator("::").chain(last.split("::")) {
                match segment {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    _ => path.push(segment.to_owned()),
                }
            }
            paths.push(path);
        }
    }
    paths
}
