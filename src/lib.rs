//! A drop-in replacement for the Apache RocketMQ NameServer.

mod wire;
