apiVersion: v2
name: waypost
description: Name servers and Controllers for Apache RocketMQ
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
