package main

// Requests.
const (
	sendMessage          = 10
	pullMessage          = 11
	queryConsumerOffset  = 14
	updateConsumerOffset = 15
	getMaxOffset         = 30
	getMinOffset         = 31
	heartBeat            = 34
	unregisterClient     = 35
	getConsumerList      = 38
	consumerIDsChanged   = 40
	lockBatch            = 41
	unlockBatch          = 42
	getRoute             = 105
	sendMessageV2        = 310
	sendBatchMessage     = 320
)

// Responses.
const (
	success                   = 0
	systemError               = 1
	requestCodeNotSupported   = 3
	messageIllegal            = 13
	noPermission              = 16
	topicNotExist             = 17
	pullNotFound              = 19
	pullOffsetMoved           = 21
	queryNotFound             = 22
	subscriptionNotExist      = 24
	subscriptionNotLatest     = 25
	subscriptionGroupNotExist = 26
	invalidParameter          = 29
)
