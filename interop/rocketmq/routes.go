package main

import "fmt"

type nameServer struct{ broker *broker }

// answer checks no signature: RocketMQ's access control is the broker's alone.
func (n nameServer) answer(_ *connection, request *command) *command {
	if request.Code != getRoute {
		return notSupported(request)
	}
	f := fields{values: request.Fields}
	name := f.text("topic")
	if f.refusal != nil {
		return f.refusal
	}
	n.broker.Lock()
	topic, found := n.broker.store.topics[name]
	n.broker.Unlock()
	if !found {
		return refuse(topicNotExist, "no route for the topic %s", name)
	}
	// Older clients get a bare number for a key, which is not JSON.
	master := `0`
	if request.Version >= version494 || request.Fields["acceptStandardJsonOnly"] == "true" {
		master = `"0"`
	}
	return &command{body: fmt.Appendf(nil,
		`{"brokerDatas":[{"brokerAddrs":{%s:%q},"brokerName":%[3]q,"cluster":%[4]q}],`+
			`"filterServerTable":{},"queueDatas":[{"brokerName":%[3]q,"perm":%[5]d,`+
			`"readQueueNums":%[6]d,"topicSysFlag":0,"writeQueueNums":%[6]d}]}`,
		master, n.broker.address.String(), brokerName, clusterName, topic.Permissions, topic.Queues)}
}

func (nameServer) disconnected(*connection) {}
