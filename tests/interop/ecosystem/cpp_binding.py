"""NAMESERVER TOPIC COUNT: sends with the C++ client, and prints what comes until it is killed."""

import os
import sys
import time

from rocketmq.client import Message, Producer, PushConsumer

name_server, topic, count = sys.argv[1:]
consumer = PushConsumer(topic)
consumer.set_namesrv_addr(name_server)
consumer.subscribe(topic, lambda message: os.write(1, b"received %s\n" % message.body) and None)
consumer.start()
producer = Producer("cpp")
producer.set_namesrv_addr(name_server)
producer.start()
for number in range(int(count)):
    message = Message(topic)
    message.set_body(f"{topic}-{number}")
    producer.send_sync(message)
time.sleep(600)
