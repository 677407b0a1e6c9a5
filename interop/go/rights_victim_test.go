package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// hush is in the victim's messages, and in those of its names that no probe mentions.
const hush = "hush"

// victim is a tenant with something to lose at every door.
//
// Its topic "events" has three messages, of which the subscription "billing" has acknowledged one.
// The topic "parted" has two partitions. Both have non-persistent namesakes. The topic "typed" has a
// schema, and "traces" a span. The group "idle" has an offset, and "busy" has a member.
type victim struct {
	guarded
	tenant string
	ledger int
	member string
	// stored is the table's reads of a tenant.
	stored []rule
}

func (v victim) namespace() string { return v.tenant + "/agents" }

func (v victim) events() string { return fullName(v.namespace(), "events") }

func (v victim) firstID() fields { return fields{1: v.ledger, 2: 0} }

// absent is a tenant that does not exist, with a name of the same length.
func (v victim) absent() victim {
	v.tenant = strings.Replace(v.tenant, "victim", "absent", 1)
	return v
}

func (g guarded) newVictim(number int, table []rule) victim {
	g.t.Helper()
	v, root := victim{guarded: g, tenant: fmt.Sprint("victim-", number)}, g.token(superUser)
	v.stored = slices.DeleteFunc(slices.Clone(table), func(r rule) bool {
		// The console's figures repeat the statistics, and drift in ways of their own.
		isForConsole := strings.HasPrefix(r.name, "/api/v1/topics/") && !strings.HasSuffix(r.name, "/messages")
		return r.method != "GET" || !strings.Contains(r.name, "tenant") || isForConsole
	})
	namespace := g.newTenant(v.tenant, "owner", hush+"-owner")
	g.grant(namespacePath(namespace), "producer", mayProduce)
	g.grant(namespacePath(namespace), "consumer", mayConsume)
	g.operate("PUT", namespacePath(v.tenant+"/"+hush), "")
	g.grant(namespacePath(v.tenant+"/"+hush), "neighbour", mayDoBoth)
	g.operate("PUT", topicPath(namespace, hush), "")
	g.operate("PUT", topicPath(namespace, "parted")+"/partitions", "2")
	g.operate("PUT", "/admin/v2/non-persistent/"+namespace+"/"+hush, "")
	g.operate("PUT", "/admin/v2/non-persistent/"+namespace+"/parted/partitions", "2")
	g.operate("PUT", topicPath(namespace, "typed"), "")
	g.operate("POST", "/admin/v2/schemas/"+namespace+"/typed/schema", schemaUpload(hush))
	status, _ := v.export(root, otlpPath, spanNamed(hush))
	same(g.t, row{status}, 200)

	// These clients stay, so an unload or a termination shows. They have the ids that the probes use.
	g.pulsarAs(root).send(producerFrame(fullName(namespace, "parted-partition-0"))).gets(cmdProducerSuccess)
	g.pulsarAs(root).send(producerFrame("non-" + v.events())).gets(cmdProducerSuccess)
	live := g.pulsarAs(root).send(producerFrame(v.events())).gets(cmdProducerSuccess)
	live.send(subscribeFrame(v.events(), hush)).gets(cmdSuccess)
	v.ledger = fieldsIn(live.send(sendFrame(0, hush), sendFrame(1, hush), sendFrame(2, hush)).next().body[3])[1].(int)
	live.gets(cmdReceipt, cmdReceipt)
	billing := g.pulsarAs(root).send(subscribeFrame(v.events(), "billing")).gets(cmdSuccess)
	billing.send(commandFrame(cmdAck, fields{1: 1, 2: 0, 3: v.firstID(), 8: 2})).gets(cmdAckResponse)
	billing.send(commandFrame(cmdCloseConsumer, fields{1: 1, 2: 3})).gets(cmdSuccess).Close()

	w := g.kafkaAs(namespace, root)
	defer w.Close()
	w.succeeds(8, commitRequest("idle", "events", 1, hush))
	v.member = w.joinAlone("busy", hush)
	return v
}

// recordWith is an Avro definition. Any two of these can read each other.
func recordWith(field string) string {
	return fmt.Sprintf(`{"type":"record","name":"Event","fields":[{"name":%q,"type":"int","default":0}]}`, field)
}

func schemaUpload(field string) string {
	return fmt.Sprintf(`{"type":"AVRO","schema":%q}`, recordWith(field))
}

func commitRequest(group, topic string, offset int64, metadata string) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Metadata: &metadata}},
		}},
	}
}

func offsetsRequest(group, topic string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group}},
	}
}

func joinGroupRequest(group string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: group, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000, InstanceID: new("instance"),
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{
			{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"events"}}).AppendTo(nil)},
		},
	}
}

// joinAlone makes a stable group of generation 1, and returns the id of its member.
func (w *wire) joinAlone(group, assignment string) string {
	w.t.Helper()
	joined := ask(w, 9, joinGroupRequest(group))
	same(w.t, row{joined.ErrorCode, joined.Generation, len(joined.Members)}, 0, 1, 1)
	w.succeeds(3, &kmsg.SyncGroupRequest{
		Group: group, Generation: 1, MemberID: joined.MemberID, GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: joined.MemberID, MemberAssignment: []byte(assignment)},
		},
	})
	return joined.MemberID
}

// drifting matches the statistics that change by themselves.
var drifting = regexp.MustCompile(`"(averageMsgSize|msgRate\w*|msgThroughput\w*|\w+AgeSeconds|usedStorageBytes)":[^,}]*`)

// state is all that the super-user can learn of the tenant, by where it was read.
func (v victim) state() map[string]string {
	v.t.Helper()
	state, root := map[string]string{}, v.token(superUser)
	for _, r := range v.stored {
		path := v.pathOf(r)
		status, text := v.callAs(root, "GET", path, "")
		state[path] = fmt.Sprint(status, " ", drifting.ReplaceAllString(text, ""))
	}
	w := v.kafkaAs(v.namespace(), root)
	defer w.Close()
	for _, request := range []kmsg.Request{
		listOffsetsRequest(earliest), offsetsRequest("idle", "events"), &kmsg.ListGroupsRequest{},
		&kmsg.DescribeGroupsRequest{Groups: []string{"busy"}},
	} {
		text, err := json.Marshal(w.attempt(4, request))
		must(v.t, err)
		state[kmsg.NameForKey(request.Key())] = string(text)
	}
	return state
}

func (v victim) expectUnchanged(before map[string]string) {
	v.t.Helper()
	after := v.state()
	for _, where := range slices.Sorted(maps.Keys(before)) {
		if after[where] != before[where] {
			v.t.Errorf("%s changed:\n from %s\n   to %s", where, before[where], after[where])
		}
	}
}
