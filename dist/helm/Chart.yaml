apiVersion: v2
name: waypost
description: Name servers and Controllers for Apache RocketMQ
version: 0.1.1
appVersion: 0.1.1
kubeVersion: ">=1.25.0-0"
