package main

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"slices"
)

// An account without an access key lets everybody in.
type account struct{ accessKey, secretKey string }

func (a account) check(request *command) *command {
	if a.accessKey == "" {
		return nil
	}
	if user := request.Fields["AccessKey"]; user != a.accessKey {
		return refuse(noPermission, "no user %q", user)
	}
	mac := hmac.New(sha1.New, []byte(a.secretKey))
	for _, name := range slices.Sorted(maps.Keys(request.Fields)) {
		if name != "Signature" {
			mac.Write([]byte(request.Fields[name]))
		}
	}
	mac.Write(request.body)
	expected := base64.StdEncoding.EncodeToString(mac.Sum(nil))
	if !hmac.Equal([]byte(expected), []byte(request.Fields["Signature"])) {
		return refuse(noPermission, "the signature is wrong")
	}
	return nil
}
