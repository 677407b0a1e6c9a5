package main

import "time"

const (
	pullCommits        = 1
	pullMayBeHeld      = 2
	pullHasItsOwnTerms = 4

	pulledMessagesMax = 32
	// The first message of a pull is exempt.
	pulledBytesMax = 256 << 10
)

func (b *broker) pull(from *connection, request *command) *command {
	f := fields{values: request.Fields}
	at := cursor{f.text("consumerGroup"), f.queue()}
	offset, wanted := f.number("queueOffset", 64), f.number("maxMsgNums", 32)
	sysFlag, commit := f.number("sysFlag", 32), f.number("commitOffset", 64)
	holdMillis, version := f.number("suspendTimeoutMillis", 64), f.number("subVersion", 64)
	if f.refusal != nil {
		return f.refusal
	}
	check := func() *command { return b.checkPull(at, sysFlag, version, f.values["expressionType"]) }
	if refusal := check(); refusal != nil {
		return refusal
	}
	if sysFlag&pullCommits != 0 {
		b.store.commit(at, commit)
	}
	response := b.read(at.Queue, offset, wanted)
	if response.Code != pullNotFound || sysFlag&pullMayBeHeld == 0 {
		return response
	}

	grown := b.store.queue(at.Queue).grown
	b.Unlock()
	select {
	case <-grown:
	case <-from.closed:
	case <-time.After(time.Duration(holdMillis) * time.Millisecond):
	}
	b.Lock()
	if refusal := check(); refusal != nil {
		return refusal
	}
	return b.read(at.Queue, offset, wanted)
}

func (b *broker) checkPull(at cursor, sysFlag, version int64, expressionType string) *command {
	if !b.store.admitGroup(at.Group) {
		return refuse(subscriptionGroupNotExist, "the group %q does not exist", at.Group)
	}
	topic, found := b.store.topics[at.Queue.Topic]
	if !found {
		return refuse(topicNotExist, "the topic %s does not exist", at.Queue.Topic)
	}
	if at.Queue.Index < 0 || at.Queue.Index >= topic.Queues {
		return refuse(invalidParameter, "the topic has no queue %d", at.Queue.Index)
	}
	if sysFlag&pullHasItsOwnTerms == 0 {
		var known subscription
		if g := b.groups[at.Group]; g != nil {
			known = g.subscriptions[topic.Name]
		}
		if known.Topic == "" {
			return refuse(subscriptionNotExist, "no heartbeat of the group names this topic")
		}
		if known.Version < version {
			return refuse(subscriptionNotLatest, "the group's subscription is older than the pull's")
		}
		expressionType = known.ExpressionType
	}
	if expressionType != "" && expressionType != "TAG" {
		return refuse(systemError, "filters of the type %s are off", expressionType)
	}
	return nil
}

func (b *broker) read(id queueID, offset, wanted int64) *command {
	end := b.store.end(id)
	response, next := &command{}, min(max(offset, 0), end)
	switch {
	case offset == end:
		response.Code = pullNotFound
	case offset != next:
		response.Code = pullOffsetMoved
	default:
		response.Remark = "FOUND"
		for _, stored := range b.store.queue(id).messages[offset:] {
			full := next-offset >= min(wanted, pulledMessagesMax) || len(response.body)+len(stored) > pulledBytesMax
			if full && next > offset {
				break
			}
			response.body = append(response.body, stored...)
			next++
		}
	}
	response.Fields = map[string]string{
		"nextBeginOffset":      decimal(next),
		"minOffset":            "0",
		"maxOffset":            decimal(end),
		"suggestWhichBrokerId": "0",
	}
	return response
}
