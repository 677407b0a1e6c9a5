package main

import (
	"regexp"
	"strings"
)

const (
	templateTopic = "TBW102"
	retryPrefix   = "%RETRY%"

	topicBytesMax      = 127
	retryTopicBytesMax = 255
	groupBytesMax      = 120
)

var namePattern = regexp.MustCompile(`^[%|a-zA-Z0-9_-]+$`)

// Only the broker itself writes to these.
var reservedTopics = []string{
	"SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
	"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
}

func isTopicName(name string) bool {
	limit := topicBytesMax
	if strings.HasPrefix(name, retryPrefix) || strings.HasPrefix(name, "%DLQ%") {
		limit = retryTopicBytesMax
	}
	return len(name) <= limit && namePattern.MatchString(name)
}

func isGroupName(name string) bool {
	return len(name) <= groupBytesMax && namePattern.MatchString(name)
}
