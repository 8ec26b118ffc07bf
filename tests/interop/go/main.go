// Command interop drives the official Go client as java/Client.java drives the Java one:
//
//	interop produce|consume NAMESERVERS TOPIC COUNT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("error")
	nameServers := primitive.NewPassthroughResolver(strings.Split(os.Args[2], ";"))
	count, err := strconv.Atoi(os.Args[4])
	check(err)

	actions := map[string]func(primitive.NsResolver, string, int){"produce": produce, "consume": consume}
	actions[os.Args[1]](nameServers, os.Args[3], count)
}

func produce(nameServers primitive.NsResolver, topic string, count int) {
	client, err := rocketmq.NewProducer(
		producer.WithNsResolver(nameServers),
		producer.WithSendMsgTimeout(30*time.Second),
	)
	check(err)
	check(client.Start())
	for number := 0; number < count; number++ {
		body := fmt.Sprintf("%s-%d", topic, number)
		result, err := client.SendSync(context.Background(), primitive.NewMessage(topic, []byte(body)))
		check(err)
		if result.Status != primitive.SendOK {
			log.Fatalf("%s was not acknowledged: %s", body, result)
		}
		fmt.Println("sent", body)
	}
	check(client.Shutdown())
}

func consume(nameServers primitive.NsResolver, topic string, count int) {
	client, err := rocketmq.NewPushConsumer(
		consumer.WithNsResolver(nameServers),
		consumer.WithGroupName("go-"+topic),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	)
	check(err)
	bodies := make(chan string)
	listener := func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, message := range batch {
			bodies <- string(message.Body)
		}
		return consumer.ConsumeSuccess, nil
	}
	check(client.Subscribe(topic, consumer.MessageSelector{}, listener))
	check(client.Start())
	for seen := map[string]bool{}; len(seen) < count; {
		body := <-bodies
		seen[body] = true
		fmt.Println("received", body)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
