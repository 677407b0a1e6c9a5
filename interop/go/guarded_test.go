package interop

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const superUser = "root"

// guarded is a broker with logins on, as one test or subtest sees it. Any error ends that test.
type guarded struct {
	*broker
	t   *testing.T
	key []byte
	// secrets has, as its keys, all that the log must not hold.
	secrets *sync.Map
}

// guardedBroker must end the test with no token, key or panic in its log.
func guardedBroker(t *testing.T, settings ...string) guarded {
	if !onOurs() {
		t.Skip("cannot turn on logins in a broker that we did not start")
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	g := guarded{&broker{directory: t.TempDir(), log: log}, t, []byte(rand.Text() + rand.Text()), &sync.Map{}}
	key := base64.StdEncoding.EncodeToString(g.key)
	for _, secret := range []string{string(g.key), key, "panicked"} {
		g.secrets.Store(secret, nil)
	}
	for _, setting := range append(settings, "authenticationEnabled=true", "authorizationEnabled=true",
		"superUserRoles="+superUser, "tokenSecretKey=data:;base64,"+key) {
		g.arguments = append(g.arguments, "--set", setting)
	}
	t.Cleanup(func() {
		defer log.Close()
		if g.process != nil {
			must(t, g.terminate())
		}
		text := g.logged()
		for secret := range g.secrets.Range {
			if at := strings.Index(text, secret.(string)); at >= 0 {
				t.Fatalf("the log holds %s: %.500s", secret, text[max(at-200, 0):])
			}
		}
	})
	if err := g.start(); err != nil {
		t.Fatalf("%v\n%s", err, g.logged())
	}
	return g
}

func (g guarded) in(t *testing.T) guarded {
	g.t = t
	return g
}

func (g guarded) logged() string {
	text, err := os.ReadFile(g.log.Name())
	must(g.t, err)
	return string(text)
}

// sign makes a JWT without the broker's help. With no key it has the algorithm "none".
func (g guarded) sign(key []byte, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	payload := encode([]byte(claims))
	g.secrets.Store(payload, nil)
	if key == nil {
		return encode([]byte(`{"alg":"none"}`)) + "." + payload + "."
	}
	signed, mac := encode([]byte(`{"alg":"HS256"}`))+"."+payload, hmac.New(sha256.New, key)
	mac.Write([]byte(signed))
	signature := encode(mac.Sum(nil))
	g.secrets.Store(signature, nil)
	return signed + "." + signature
}

func (g guarded) token(role string) string {
	return g.sign(g.key, fmt.Sprintf(`{"sub":%q}`, role))
}

func (g guarded) tokenUntil(role string, expiry time.Time) string {
	return g.sign(g.key, fmt.Sprintf(`{"sub":%q,"exp":%d}`, role, expiry.Unix()))
}

// badTokens all claim to be the super-user's, so a door that believed one would refuse it nothing.
func (g guarded) badTokens() map[string]string {
	claims := fmt.Sprintf(`{"sub":%q}`, superUser)
	return map[string]string{
		"expired":   g.tokenUntil(superUser, time.Now().Add(-2*time.Second)),
		"wrong key": g.sign([]byte(rand.Text()+rand.Text()), claims),
		"alg none":  g.sign(nil, claims),
	}
}

// callAs returns the status and the body. An empty token is not sent.
func (g guarded) callAs(token, method, path, body string) (int, string) {
	g.t.Helper()
	return g.callWith(http.Header{}, token, method, path, body)
}

func (g guarded) callWith(header http.Header, token, method, path, body string) (int, string) {
	g.t.Helper()
	request, err := http.NewRequestWithContext(deadline(g.t), method, g.adminURL+path, strings.NewReader(body))
	must(g.t, err)
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	must(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(g.t, err)
	return response.StatusCode, string(text)
}

// operate is a call by the super-user, which must succeed.
func (g guarded) operate(method, path, body string) string {
	g.t.Helper()
	status, text := g.callAs(g.token(superUser), method, path, body)
	if status/100 != 2 {
		g.t.Fatalf("%s %s: %d %s", method, path, status, text)
	}
	return text
}

func tenantRunBy(roles ...string) string {
	quoted := each(roles, func(role string) string { return `"` + role + `"` })
	return `{"allowedClusters":["standalone"],"adminRoles":[` + strings.Join(quoted, ",") + `]}`
}

// newTenant returns the tenant's one namespace.
func (g guarded) newTenant(name string, admins ...string) string {
	g.t.Helper()
	g.operate("PUT", "/admin/v2/tenants/"+name, tenantRunBy(admins...))
	g.operate("PUT", namespacePath(name+"/agents"), "")
	return name + "/agents"
}

const mayProduce, mayConsume, mayDoBoth = `["produce"]`, `["consume"]`, `["produce","consume"]`

// grant takes the path of a namespace or a topic.
func (g guarded) grant(path, role, actions string) {
	g.t.Helper()
	g.operate("POST", path+"/permissions/"+role, actions)
}

func namespacePath(namespace string) string { return "/admin/v2/namespaces/" + namespace }

func topicPath(namespace, topic string) string {
	return "/admin/v2/persistent/" + namespace + "/" + topic
}

func fullName(namespace, topic string) string { return "persistent://" + namespace + "/" + topic }
