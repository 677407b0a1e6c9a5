package main

func (b *broker) queryOffset(request *command) *command {
	f := fields{values: request.Fields}
	at := cursor{f.text("consumerGroup"), f.queue()}
	if f.refusal != nil {
		return f.refusal
	}
	if offset, found := b.store.offsets[at]; found && offset >= 0 {
		return offsetResponse(offset)
	}
	// A new group is sent to a queue's very first message while that is in memory, wherever it
	// meant to start. Here it always is, if there is one.
	if f.values["setZeroIfNotFound"] != "false" && b.store.end(at.Queue) > 0 {
		return offsetResponse(0)
	}
	return refuse(queryNotFound, "the group has no offset in this queue")
}

// updateOffset asks for no membership and no lock, and lets an offset go back.
func (b *broker) updateOffset(request *command) *command {
	f := fields{values: request.Fields}
	at, offset := cursor{f.text("consumerGroup"), f.queue()}, f.number("commitOffset", 64)
	if f.refusal != nil {
		return f.refusal
	}
	if !b.store.groups[at.Group] {
		return refuse(subscriptionGroupNotExist, "the group %q does not exist", at.Group)
	}
	if _, found := b.store.topics[at.Queue.Topic]; !found {
		return refuse(topicNotExist, "the topic %s does not exist", at.Queue.Topic)
	}
	b.store.commit(at, offset)
	return &command{}
}

func (b *broker) queueBound(request *command) *command {
	f := fields{values: request.Fields}
	id := f.queue()
	switch {
	case f.refusal != nil:
		return f.refusal
	case request.Code == getMinOffset:
		return offsetResponse(0)
	}
	return offsetResponse(b.store.end(id))
}

func offsetResponse(offset int64) *command {
	return &command{Fields: map[string]string{"offset": decimal(offset)}}
}
