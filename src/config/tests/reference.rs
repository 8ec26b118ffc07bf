//! Keeps `docs/configuration.md` in step with the table.

use std::collections::BTreeSet;

use crate::config::Settings;
use crate::config::table::{ALIASES, ROWS, UNLISTED, WITHOUT_EFFECT};

const PAGE: &str = include_str!("../../../docs/configuration.md");

fn between(start: &str, end: &str) -> &'static str {
    PAGE.split_once(start).unwrap().1.split_once(end).unwrap().0
}

/// The first `cells` cells of each table row that starts with a key.
fn rows(text: &str, cells: usize) -> BTreeSet<Vec<String>> {
    let cells =
        |row: &str| row.split('|').skip(1).take(cells).map(|cell| cell.trim().replace('`', "")).collect();
    text.lines().filter(|line| line.starts_with("| `")).map(cells).collect()
}

#[test]
fn every_setting_is_listed_with_its_default_and_its_update_rule() {
    let (defaults, home) = (Settings::default(), std::env::home_dir().unwrap_or_default().join("namesrv/"));
    let in_code: BTreeSet<_> = ROWS
        .iter()
        .map(|row| {
            let default =
                (row.show)(&defaults).unwrap_or_default().replace(home.to_str().unwrap(), "~/namesrv/");
            vec![row.key.to_owned(), default, format!("{:?}", row.update).to_lowercase()]
        })
        .collect();
    let on_page = rows(between("## Settings", "### Other names"), 3);
    let differences: Vec<_> = in_code.symmetric_difference(&on_page).collect();
    assert!(differences.is_empty(), "only in the code or only on the page: {differences:?}");
    assert_eq!(in_code.len(), ROWS.len());
}

#[test]
fn every_other_accepted_key_is_listed() {
    let aliases = ALIASES.iter().map(|&(alias, key)| vec![alias.to_owned(), key.to_owned()]).collect();
    assert_eq!(rows(between("### Other names", "### Without effect"), 2), aliases);

    let quoted = |text: &'static str| text.split('`').skip(1).step_by(2).collect::<Vec<_>>();
    let listed: Vec<_> = WITHOUT_EFFECT.iter().map(|(key, _)| *key).collect();
    assert_eq!(quoted(between("and `getNamesrvConfig`:", "Not listed:")), listed);
    assert_eq!(quoted(between("Not listed:", "\n## ")), UNLISTED);
}
