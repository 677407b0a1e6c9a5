package main

import (
	"encoding/json"
	"time"
)

const lockLifetime = 60 * time.Second

type namedQueue struct {
	Topic  string `json:"topic"`
	Broker string `json:"brokerName"`
	Index  int    `json:"queueId"`
}

type lockID struct {
	group string
	queue namedQueue
}

type lock struct {
	clientID string
	renewed  time.Time
}

// locks are advice among consumers: no pull or commit looks at them, and a restart forgets them.
type locks map[lockID]lock

func (l locks) answer(request *command) *command {
	var batch struct {
		Group    string       `json:"consumerGroup"`
		ClientID string       `json:"clientId"`
		Queues   []namedQueue `json:"mqSet"`
	}
	if err := json.Unmarshal(request.body, &batch); err != nil {
		return refuse(systemError, "the list of queues is malformed: %v", err)
	}
	granted := []namedQueue{}
	for _, queue := range batch.Queues {
		id := lockID{batch.Group, queue}
		if request.Code == unlockBatch {
			if l[id].clientID == batch.ClientID {
				delete(l, id)
			}
		} else if l.take(id, batch.ClientID, time.Now()) {
			granted = append(granted, queue)
		}
	}
	if request.Code == unlockBatch {
		return &command{}
	}
	return &command{body: toJSON(map[string]any{"lockOKMQSet": granted})}
}

func (l locks) take(id lockID, clientID string, now time.Time) bool {
	if held, found := l[id]; found && held.clientID != clientID && now.Sub(held.renewed) <= lockLifetime {
		return false
	}
	l[id] = lock{clientID, now}
	return true
}
