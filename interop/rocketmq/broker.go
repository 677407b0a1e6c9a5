package main

import (
	"net/netip"
	"sync"
)

const (
	brokerName  = "broker-a"
	clusterName = "DefaultCluster"
)

// A broker answers one request at a time, under its lock. Only a held pull lets go of it.
type broker struct {
	sync.Mutex
	address netip.AddrPort
	login   account
	store   *store
	groups  map[string]*group
	locks   locks
}

func newBroker(address netip.AddrPort, store *store, login account) *broker {
	return &broker{address: address, login: login, store: store, groups: map[string]*group{}, locks: locks{}}
}

func (b *broker) answer(from *connection, request *command) *command {
	if refusal := b.login.check(request); refusal != nil {
		return refusal
	}
	b.Lock()
	defer b.Unlock()
	switch request.Code {
	case sendMessage, sendMessageV2, sendBatchMessage:
		return b.send(from, request)
	case pullMessage:
		return b.pull(from, request)
	case queryConsumerOffset:
		return b.queryOffset(request)
	case updateConsumerOffset:
		return b.updateOffset(request)
	case getMinOffset, getMaxOffset:
		return b.queueBound(request)
	case heartBeat:
		return b.heartBeat(from, request)
	case unregisterClient:
		return b.unregister(from, request)
	case getConsumerList:
		return b.consumerList(request)
	case lockBatch, unlockBatch:
		return b.locks.answer(request)
	}
	return notSupported(request)
}

func notSupported(request *command) *command {
	return refuse(requestCodeNotSupported, "request type %d not supported", request.Code)
}
