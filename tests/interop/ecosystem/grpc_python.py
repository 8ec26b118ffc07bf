"""ENDPOINT TOPIC COUNT: sends through a Proxy, and prints what it receives until it is killed."""

import sys

from rocketmq import ClientConfiguration, Credentials, Message, Producer, SimpleConsumer

endpoint, topic, count = sys.argv[1:]
configuration = ClientConfiguration(endpoint, Credentials(), request_timeout=15)
consumer = SimpleConsumer(configuration, topic, await_duration=5)
consumer.startup()
consumer.subscribe(topic)
producer = Producer(configuration, (topic,))
producer.startup()
for number in range(int(count)):
    message = Message()
    message.topic, message.body = topic, f"{topic}-{number}".encode()
    producer.send(message)
while True:
    for received in consumer.receive(32, 15) or ():
        print("received", received.body.decode(), flush=True)
        consumer.ack(received)
