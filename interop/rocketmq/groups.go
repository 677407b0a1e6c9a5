package main

import (
	"encoding/json"
	"time"
)

// A member without a heartbeat for this long loses its connection.
const silenceMax = 120 * time.Second

type subscription struct {
	Topic          string `json:"topic"`
	Version        int64  `json:"subVersion"`
	ExpressionType string `json:"expressionType"`
}

type member struct {
	clientID string
	expiry   *time.Timer
}

// A group's members are connections: a client with two of them is listed twice.
type group struct {
	members       map[*connection]member
	subscriptions map[string]subscription
}

func (b *broker) heartBeat(from *connection, request *command) *command {
	var beat struct {
		ClientID  string `json:"clientID"`
		Consumers []struct {
			Group         string         `json:"groupName"`
			Subscriptions []subscription `json:"subscriptionDataSet"`
		} `json:"consumerDataSet"`
	}
	if err := json.Unmarshal(request.body, &beat); err != nil {
		return refuse(systemError, "the heartbeat is malformed: %v", err)
	}
	for _, consumer := range beat.Consumers {
		// RocketMQ passes over a group with an illegal name, and still reports success.
		if from.isClosed() || !b.store.admitGroup(consumer.Group) {
			continue
		}
		retries := topic{retryPrefix + consumer.Group, 1, permitRead | permitWrite}
		if _, found := b.store.topics[retries.Name]; !found {
			b.store.record(change{Topic: &retries})
		}
		g := b.groups[consumer.Group]
		if g == nil {
			g = &group{members: map[*connection]member{}}
			b.groups[consumer.Group] = g
		}
		old, known := g.members[from]
		if known {
			old.expiry.Stop()
		}
		g.members[from] = member{beat.ClientID, time.AfterFunc(silenceMax, func() { from.socket.Close() })}
		if changed := g.subscribe(consumer.Subscriptions); changed || !known {
			g.notify(consumer.Group)
		}
	}
	return &command{}
}

// subscribe lets the latest heartbeat name the whole group's topics, and tells if they changed.
func (g *group) subscribe(subscriptions []subscription) (changed bool) {
	latest := map[string]subscription{}
	for _, s := range subscriptions {
		old, found := g.subscriptions[s.Topic]
		if found && old.Version >= s.Version {
			s = old
		}
		latest[s.Topic], changed = s, changed || !found
	}
	changed = changed || len(latest) != len(g.subscriptions)
	g.subscriptions = latest
	return changed
}

func (g *group) notify(name string) {
	for c := range g.members {
		go c.write(&command{Code: consumerIDsChanged, Flag: flagOneWay, Fields: map[string]string{"consumerGroup": name}})
	}
}

func (b *broker) unregister(from *connection, request *command) *command {
	f := fields{values: request.Fields}
	if f.text("clientID"); f.refusal != nil {
		return f.refusal
	}
	b.leave(f.values["consumerGroup"], from)
	return &command{}
}

// disconnected leaves the client's queue locks to expire.
func (b *broker) disconnected(c *connection) {
	b.Lock()
	defer b.Unlock()
	for name := range b.groups {
		b.leave(name, c)
	}
}

func (b *broker) leave(name string, c *connection) {
	g := b.groups[name]
	if g == nil {
		return
	}
	if m, found := g.members[c]; found {
		m.expiry.Stop()
		delete(g.members, c)
		g.notify(name)
	}
	if len(g.members) == 0 {
		delete(b.groups, name)
	}
}

func (b *broker) consumerList(request *command) *command {
	f := fields{values: request.Fields}
	name := f.text("consumerGroup")
	if f.refusal != nil {
		return f.refusal
	}
	g := b.groups[name]
	if g == nil {
		return refuse(systemError, "the group %q has no consumer", name)
	}
	var ids []string
	for _, m := range g.members {
		ids = append(ids, m.clientID)
	}
	return &command{body: toJSON(map[string]any{"consumerIdList": ids})}
}
