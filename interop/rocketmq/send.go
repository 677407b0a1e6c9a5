package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
)

const (
	bodyBytesMax     = 4 << 20
	propertyBytesMax = math.MaxInt16
)

// The second version of the header differs only in its names.
var longFieldNames = map[string]string{
	"a": "producerGroup", "b": "topic", "c": "defaultTopic", "d": "defaultTopicQueueNums",
	"e": "queueId", "f": "sysFlag", "g": "bornTimestamp", "h": "flag", "i": "properties",
	"j": "reconsumeTimes", "m": "batch",
}

func (b *broker) send(from *connection, request *command) *command {
	f := fields{values: request.Fields}
	if request.Code != sendMessage {
		f.values = map[string]string{}
		for short, value := range request.Fields {
			f.values[longFieldNames[short]] = value
		}
	}
	f.text("producerGroup")
	template, queuesWanted := f.text("defaultTopic"), int(f.number("defaultTopicQueueNums", 32))
	flag := uint32(f.number("flag", 32))
	reconsumed, _ := strconv.Atoi(f.values["reconsumeTimes"])
	e := envelope{
		queue:      f.queue(),
		sysFlag:    uint32(f.number("sysFlag", 32)),
		reconsumed: uint32(reconsumed),
		bornMillis: f.number("bornTimestamp", 64),
		bornHost:   from.socket.RemoteAddr().(*net.TCPAddr).AddrPort(),
		storeHost:  b.address,
	}
	if f.refusal != nil {
		return f.refusal
	}

	topic, refusal := b.topicForSend(e.queue.Topic, template, queuesWanted)
	if refusal != nil {
		return refusal
	}
	if e.queue.Index >= topic.Queues || topic.Queues == 0 {
		return refuse(invalidParameter, "the topic has no queue %d", e.queue.Index)
	}
	if e.queue.Index < 0 {
		e.queue.Index = rand.IntN(topic.Queues)
	}
	if len(request.body) == 0 {
		return refuse(messageIllegal, "the body is empty")
	}

	// The field decides, not the request's code.
	if f.values["batch"] == "true" {
		return b.sendBatch(e, request.body)
	}
	properties := parseProperties(f.values["properties"])
	if properties["UNIQ_KEY"] == "" {
		properties["UNIQ_KEY"] = fmt.Sprintf("%016X%016X", rand.Uint64(), rand.Uint64())
	}
	properties["CLUSTER"] = clusterName
	m := message{flag, request.body, formatProperties(properties)}
	if len(m.body) > bodyBytesMax || len(m.properties) > propertyBytesMax {
		return refuse(messageIllegal, "a body may have %d bytes, and properties %d", bodyBytesMax, propertyBytesMax)
	}
	return b.put(e, []message{m})
}

func (b *broker) topicForSend(name, templateName string, queuesWanted int) (topic, *command) {
	if !isTopicName(name) {
		return topic{}, refuse(invalidParameter, "%q is too long for a topic, or does not match %s", name, namePattern)
	}
	if slices.Contains(reservedTopics, name) {
		return topic{}, refuse(noPermission, "nobody may send to %s", name)
	}
	if known, found := b.store.topics[name]; found {
		return known, nil
	}
	created := topic{name, 1, permitRead | permitWrite}
	if template := b.store.topics[templateName]; template.Permissions&permitInherit != 0 {
		created.Queues = max(0, min(queuesWanted, template.Queues))
	} else if !strings.HasPrefix(name, retryPrefix) {
		return topic{}, refuse(topicNotExist, "the topic %s does not exist", name)
	}
	b.store.record(change{Topic: &created})
	return created, nil
}

func (b *broker) sendBatch(e envelope, body []byte) *command {
	if len(e.queue.Topic) > topicBytesMax || strings.HasPrefix(e.queue.Topic, retryPrefix) {
		return refuse(messageIllegal, "%s takes no batches", e.queue.Topic)
	}
	// In RocketMQ these are exceptions, so their code does not say that a retry is useless.
	if len(body) > bodyBytesMax {
		return refuse(systemError, "a batch may have %d bytes", bodyBytesMax)
	}
	messages, ok := splitBatch(body)
	if !ok {
		return refuse(systemError, "the batch is malformed")
	}
	return b.put(e, messages)
}

func (b *broker) put(e envelope, messages []message) *command {
	first, logOffset := b.store.end(e.queue), b.store.logBytes
	var stored [][]byte
	var ids []string
	for i, m := range messages {
		stored = append(stored, e.stored(m, first+int64(i), logOffset))
		id := binary.BigEndian.AppendUint64(appendHost(nil, b.address), uint64(logOffset))
		ids = append(ids, fmt.Sprintf("%X", id))
		logOffset += int64(len(stored[i]))
	}
	b.store.record(change{Queue: &e.queue, Messages: stored})
	return &command{Fields: map[string]string{
		"msgId":       strings.Join(ids, ","),
		"queueId":     strconv.Itoa(e.queue.Index),
		"queueOffset": decimal(first),
		"MSG_REGION":  "DefaultRegion",
		"TRACE_ON":    "true",
	}}
}
