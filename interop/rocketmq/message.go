package main

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"strings"
	"time"
)

const (
	magicShortTopic = 0xdaa320a7
	magicLongTopic  = 0xdaa320ab

	sysFlagBornHostV6  = 1 << 4
	sysFlagStoreHostV6 = 1 << 5
)

// A message is what differs among the members of a batch.
type message struct {
	flag       uint32
	body       []byte
	properties string
}

// An envelope is what they share.
type envelope struct {
	queue               queueID
	sysFlag, reconsumed uint32
	bornMillis          int64
	bornHost, storeHost netip.AddrPort
}

// splitBatch reads members of this form, and like the broker ignores the first three fields:
//
//	size: 4 | magic: 4 | CRC: 4 | flag: 4 | length: 4 | body | length: 2 | properties
func splitBatch(batch []byte) (messages []message, ok bool) {
	for len(batch) > 0 {
		if len(batch) < 22 {
			return nil, false
		}
		flag, bodyBytes := binary.BigEndian.Uint32(batch[12:]), binary.BigEndian.Uint32(batch[16:])
		if int64(bodyBytes) > int64(len(batch)-22) {
			return nil, false
		}
		body, rest := batch[20:20+bodyBytes], batch[20+bodyBytes:]
		propertyBytes := int(int16(binary.BigEndian.Uint16(rest)))
		if propertyBytes < 0 || propertyBytes > len(rest)-2 {
			return nil, false
		}
		messages = append(messages, message{flag, body, string(rest[2 : 2+propertyBytes])})
		batch = rest[2+propertyBytes:]
	}
	return messages, true
}

// stored gives the form of the commit log, which is also what a pull returns.
func (e envelope) stored(m message, queueOffset, logOffset int64) []byte {
	be := binary.BigEndian
	longTopic := len(e.queue.Topic) > topicBytesMax
	magic, sysFlag := uint32(magicShortTopic), e.sysFlag&^(sysFlagBornHostV6|sysFlagStoreHostV6)
	if longTopic {
		magic = magicLongTopic
	}
	if e.bornHost.Addr().Unmap().Is6() {
		sysFlag |= sysFlagBornHostV6
	}
	if e.storeHost.Addr().Unmap().Is6() {
		sysFlag |= sysFlagStoreHostV6
	}
	out := be.AppendUint32(make([]byte, 4), magic)
	out = be.AppendUint32(out, crc32.ChecksumIEEE(m.body)&0x7fffffff)
	out = be.AppendUint32(out, uint32(e.queue.Index))
	out = be.AppendUint32(out, m.flag)
	out = be.AppendUint64(out, uint64(queueOffset))
	out = be.AppendUint64(out, uint64(logOffset))
	out = be.AppendUint32(out, sysFlag)
	out = appendHost(be.AppendUint64(out, uint64(e.bornMillis)), e.bornHost)
	out = appendHost(be.AppendUint64(out, uint64(time.Now().UnixMilli())), e.storeHost)
	out = be.AppendUint32(out, e.reconsumed)
	out = be.AppendUint64(out, 0) // The offset of a prepared transaction.
	out = append(be.AppendUint32(out, uint32(len(m.body))), m.body...)
	if longTopic {
		out = append(out, 0)
	}
	out = append(append(out, byte(len(e.queue.Topic))), e.queue.Topic...)
	out = append(be.AppendUint16(out, uint16(len(m.properties))), m.properties...)
	be.PutUint32(out, uint32(len(out)))
	return out
}

func appendHost(out []byte, host netip.AddrPort) []byte {
	return binary.BigEndian.AppendUint32(append(out, host.Addr().Unmap().AsSlice()...), uint32(host.Port()))
}

// parseProperties drops whatever lacks a name or a value.
func parseProperties(text string) map[string]string {
	properties := map[string]string{}
	for pair := range strings.SplitSeq(text, "\x02") {
		if name, value, _ := strings.Cut(pair, "\x01"); name != "" && value != "" {
			properties[name] = value
		}
	}
	return properties
}

func formatProperties(properties map[string]string) string {
	var text strings.Builder
	for name, value := range properties {
		text.WriteString(name + "\x01" + value + "\x02")
	}
	return text.String()
}
