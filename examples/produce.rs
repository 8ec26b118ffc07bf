//! Sends each line of its input as a message, and prints the id of each that a broker confirms.
//!
//!     seq 10 | NAMESRV_ADDR=127.0.0.1:9876 cargo run --example produce -- TOPIC [key=value]...
//!
//! A `key=value` is a property of the client, such as `tls.enable=true`. With `ACCESS_KEY` and `SECRET_KEY`
//! in the environment, requests are signed.

use std::error::Error;
use std::process::ExitCode;
use std::{env, io};

use waypost::Config;
use waypost::client::{Client, ClientConfig, Message, Producer};

fn main() -> ExitCode {
    produce().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[tokio::main(flavor = "current_thread")]
async fn produce() -> Result<(), Box<dyn Error>> {
    let topic = env::args().nth(1).ok_or("usage: produce TOPIC [key=value]...")?;
    let client = Client::start(config()?).await?;
    let producer = Producer::start(&client, "example")?;
    let mut number = 0;
    // Reading on another thread lets the client follow routes meanwhile.
    while let Some(line) = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await? {
        number += 1;
        let message = Message::new(&topic, line?).tag("line").key(&topic).key(format!("line-{number}"));
        let receipt = producer.send(&message.property("number", number.to_string())).await?;
        println!("{} {} {}", receipt.message_id, receipt.broker_name, receipt.queue_id);
    }
    producer.shutdown().await;
    Ok(())
}

fn config() -> Result<ClientConfig, Box<dyn Error>> {
    let mut properties = Config::default();
    for property in env::args().skip(2) {
        let (key, value) = property.split_once('=').ok_or("a property is key=value")?;
        properties.set(key, value)?;
    }
    let config = ClientConfig::default().properties(properties);
    Ok(match (env::var("ACCESS_KEY"), env::var("SECRET_KEY")) {
        (Ok(access_key), Ok(secret_key)) => config.credentials(&access_key, &secret_key, None),
        _ => config,
    })
}
