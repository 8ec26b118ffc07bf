//! `config`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use super::{on_each, one_line, pairs};
use crate::cli::servers::{Outcome, ServerLink, Servers};
use crate::config::{Update, escape, update_rule};
use crate::net::remoting::Request;
use crate::util::nearest;
use crate::wire::code::request;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the settings
    Get {
        /// Show only these
        #[arg(value_name = "KEY")]
        keys: Vec<String>,
        #[command(flatten)]
        servers: Servers,
    },
    /// Change settings, all or none
    Set {
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = key_and_value)]
        changes: Vec<(String, String)>,
        #[command(flatten)]
        servers: Servers,
    },
}

pub async fn run(command: Command) -> Outcome<ExitCode> {
    match command {
        Command::Get { keys, servers } => {
            on_each(&servers, pairs, async |server| {
                let mut settings = read(server, keys.iter()).await?;
                settings.retain(|key, _| keys.is_empty() || keys.contains(key));
                Ok(settings)
            })
            .await
        }
        Command::Set { changes, servers } => {
            let body =
                String::from_iter(changes.iter().map(|(key, value)| format!("{key}={}\n", escape(value))));
            let key_with =
                |rule| changes.iter().map(|(key, _)| key).find(|key| update_rule(key) == Some(rule));
            on_each(&servers, one_line, async |server| {
                read(server, changes.iter().map(|(key, _)| key)).await?;
                let reply =
                    server.change(Request::new(request::UPDATE_NAMESRV_CONFIG).body(body.clone())).await;
                let reply = reply.map_err(|error| match key_with(Update::Refused) {
                    Some(key) => format!("{error} ({key} can be set only at the start)").into(),
                    None => error,
                })?;
                let delay =
                    key_with(Update::Restart).map(|key| format!("set; {key} takes effect at the next start"));
                Ok(reply.remark.or(delay).unwrap_or_else(|| "set".to_owned()))
            })
            .await
        }
    }
}

/// Fails if one of `keys` is not among the server's, since it would drop that without a word.
async fn read(
    server: &ServerLink,
    mut keys: impl Iterator<Item = &String>,
) -> Outcome<BTreeMap<String, String>> {
    let reply = server.ask(Request::new(request::GET_NAMESRV_CONFIG)).await?;
    let settings: BTreeMap<_, _> =
        String::from_utf8_lossy(&reply.body).lines().flat_map(key_and_value).collect();
    let Some(unknown) = keys.find(|&key| !settings.contains_key(key)) else { return Ok(settings) };
    let near = nearest(unknown, settings.keys().map(String::as_str));
    let hint = near.first().map(|near| format!("; the nearest is {near}")).unwrap_or_default();
    Err(format!("it has no setting {unknown:?}{hint}").into())
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}
