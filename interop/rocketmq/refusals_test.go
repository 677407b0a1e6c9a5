package main

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A bareClient sends what the stock client would not.
type bareClient struct {
	t        *testing.T
	socket   net.Conn
	notified int
}

func dial(t *testing.T, address string) *bareClient {
	socket, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	return &bareClient{t: t, socket: socket}
}

func (c *bareClient) ask(code int, fields map[string]string, body string) *command {
	c.t.Helper()
	c.socket.SetDeadline(time.Now().Add(patience))
	_, err := c.socket.Write((&command{Code: code, Fields: fields, body: []byte(body)}).encode())
	must(c.t, err)
	for {
		response, err := readCommand(c.socket)
		must(c.t, err)
		if response.Flag&flagResponse != 0 {
			return response
		}
		c.notified++
	}
}

func (c *bareClient) expect(expected, code int, fields map[string]string, body string) *command {
	c.t.Helper()
	response := c.ask(code, fields, body)
	if response.Code != expected {
		c.t.Errorf("got %d (%s), expected %d", response.Code, response.Remark, expected)
	}
	return response
}

func with(fields map[string]string, name, value string) map[string]string {
	fields = maps.Clone(fields)
	fields[name] = value
	return fields
}

var (
	sendFields = map[string]string{"a": "writers", "b": "events", "c": templateTopic, "d": "4", "e": "0", "f": "0", "g": "0", "h": "0"}
	pullFields = map[string]string{
		"consumerGroup": "readers", "topic": "events", "queueId": "0", "queueOffset": "0", "maxMsgNums": "100",
		"sysFlag": "0", "commitOffset": "0", "suspendTimeoutMillis": "50", "subVersion": "1",
	}
)

const batchMember = "\x00\x00\x00\x17" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x01x\x00\x00"

func beatOf(clientID string) string {
	return fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":"readers",`+
		`"subscriptionDataSet":[{"topic":"events","subVersion":1}]}]}`, clientID)
}

func TestRefusalsOfSends(t *testing.T) {
	m := startMock(t)
	c, names, batch := dial(t, m.broker), dial(t, m.nameServer), with(sendFields, "m", "true")
	names.expect(topicNotExist, getRoute, pullFields, "")
	c.expect(topicNotExist, sendMessageV2, with(sendFields, "c", "other"), "x")
	c.expect(success, sendMessageV2, sendFields, strings.Repeat("x", bodyBytesMax))
	names.expect(success, getRoute, pullFields, "")
	c.expect(invalidParameter, sendMessageV2, with(sendFields, "b", "a.b"), "x")
	c.expect(invalidParameter, sendMessageV2, with(sendFields, "b", strings.Repeat("t", 128)), "x")
	c.expect(invalidParameter, sendMessageV2, with(sendFields, "e", "4"), "x")
	c.expect(noPermission, sendMessageV2, with(sendFields, "b", "SELF_TEST_TOPIC"), "x")
	c.expect(messageIllegal, sendMessageV2, sendFields, "")
	c.expect(messageIllegal, sendMessageV2, sendFields, strings.Repeat("x", bodyBytesMax+1))
	c.expect(messageIllegal, sendMessageV2, with(sendFields, "i", "k\x01"+strings.Repeat("v", 1<<15)), "x")
	c.expect(systemError, sendMessage, sendFields, "x")
	c.expect(systemError, sendBatchMessage, batch, batchMember[:22])
	c.expect(systemError, sendBatchMessage, batch, strings.Repeat(batchMember, bodyBytesMax/len(batchMember)+1))
	c.expect(requestCodeNotSupported, 9999, nil, "")
}

func TestStatusesOfPullsAndOffsets(t *testing.T) {
	c := dial(t, startMock(t).broker)
	c.expect(subscriptionGroupNotExist, updateConsumerOffset, pullFields, "")
	c.expect(topicNotExist, pullMessage, pullFields, "")
	c.expect(queryNotFound, queryConsumerOffset, pullFields, "")
	c.expect(success, sendBatchMessage, with(sendFields, "m", "true"), strings.Repeat(batchMember, 40))
	c.expect(success, queryConsumerOffset, pullFields, "")
	c.expect(queryNotFound, queryConsumerOffset, with(pullFields, "setZeroIfNotFound", "false"), "")
	c.expect(subscriptionNotExist, pullMessage, pullFields, "")
	c.expect(subscriptionGroupNotExist, pullMessage, with(pullFields, "consumerGroup", "a.b"), "")
	c.expect(success, heartBeat, nil, beatOf("ana"))
	c.expect(subscriptionNotLatest, pullMessage, with(pullFields, "subVersion", "2"), "")
	c.expect(pullNotFound, pullMessage, with(with(pullFields, "queueOffset", "40"), "sysFlag", "2"), "")
	first := c.expect(success, pullMessage, pullFields, "").Fields["nextBeginOffset"]
	moved := c.expect(pullOffsetMoved, pullMessage, with(pullFields, "queueOffset", "41"), "").Fields["nextBeginOffset"]
	if first != "32" || moved != "40" {
		t.Errorf("next offsets: %s and %s", first, moved)
	}
}

func TestAMemberGoesWithItsConnectionButItsLocksStay(t *testing.T) {
	m := startMock(t)
	ana, ben := dial(t, m.broker), dial(t, m.broker)
	ana.expect(success, heartBeat, nil, beatOf("ana"))
	ben.expect(success, heartBeat, nil, beatOf("ben"))
	const queues = `{"consumerGroup":"readers","clientId":%q,"mqSet":[{"topic":"events","brokerName":"broker-a","queueId":0}]}`
	ben.expect(success, lockBatch, nil, fmt.Sprintf(queues, "ben"))
	ben.socket.Close()
	eventually(t, "ana has heard of each change and is alone", func() bool {
		return string(ana.ask(getConsumerList, pullFields, "").body) == `{"consumerIdList":["ana"]}` && ana.notified == 3
	})
	ana.expect(success, unlockBatch, nil, fmt.Sprintf(queues, "ana"))
	if granted := ana.ask(lockBatch, nil, fmt.Sprintf(queues, "ana")).body; string(granted) != `{"lockOKMQSet":[]}` {
		t.Errorf("got %s", granted)
	}
}

func TestALockExpiresUnlessRenewed(t *testing.T) {
	l, start := locks{}, time.Now()
	take := func(clientID string, seconds time.Duration) bool {
		return l.take(lockID{}, clientID, start.Add(seconds*time.Second))
	}
	if !take("ana", 0) || !take("ana", 30) || take("ben", 89) || !take("ben", 91) || take("ana", 92) {
		t.Fail()
	}
}

func TestATornJournalLosesOnlyItsLastLine(t *testing.T) {
	m := startMock(t)
	for expected := range 3 {
		if got := dial(t, m.broker).ask(sendMessageV2, sendFields, "x").Fields["queueOffset"]; got != fmt.Sprint(expected) {
			t.Fatalf("got offset %s, expected %d", got, expected)
		}
		m.kill()
		path := filepath.Join(m.data, "journal")
		journal, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, append(journal, `{"Queue":`...), 0o644))
		m.start(t)
	}
}
