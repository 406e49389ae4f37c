package queues

import (
	"encoding/xml"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

// standIn is a stand-in for Azure's queue service, on loopback. It has only the calls that this package makes, checks
// no signature, and has no clock: a message that is hidden stays so.
type standIn struct {
	url string

	mu     sync.Mutex
	queues map[string][]*stored
	// metadata holds each queue's, as headers.
	metadata map[string]http.Header
	lastID   int
	// refused is a method and a queue, such as "POST own", whose requests get a 403.
	refused string
	// signature is the one in the latest request.
	signature string
}

type stored struct {
	MessageID                                                  string `xml:"MessageId"`
	InsertionTime, ExpirationTime, TimeNextVisible, PopReceipt string `xml:",omitempty"`
	DequeueCount                                               int
	MessageText                                                string

	hiddenSeconds int
}

func httpTime(t time.Time) string { return t.UTC().Format(http.TimeFormat) }

var never = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// newStandIn starts one with some empty queues, and opens its account.
func newStandIn(t *testing.T, names ...string) (*standIn, *Account) {
	s := &standIn{queues: map[string][]*stored{}, metadata: map[string]http.Header{}}
	for _, name := range names {
		s.queues[name] = nil
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	account, err := FromConnectionString(input.NewSecret(s.connectionString("SECRET")))
	rig.Must(t, err)
	return s, account
}

func (s *standIn) connectionString(signature string) string {
	return "QueueEndpoint=" + s.url + "/account;SharedAccessSignature=sig=" + signature
}

func (s *standIn) add(queue, text string, inserted, expires time.Time) *stored {
	s.lastID++
	m := &stored{
		MessageID:      strconv.Itoa(s.lastID),
		InsertionTime:  httpTime(inserted),
		ExpirationTime: httpTime(expires),
		MessageText:    text,
	}
	s.queues[queue] = append(s.queues[queue], m)
	return m
}

// fill adds messages as an application would, with a week to live.
func (s *standIn) fill(queue string, texts ...string) {
	for _, text := range texts {
		s.add(queue, text, time.Now(), time.Now().Add(7*24*time.Hour))
	}
}

func (s *standIn) texts(queue string) (texts []string) {
	for _, m := range s.queues[queue] {
		texts = append(texts, m.MessageText)
	}
	return texts
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	http.Error(w, "words that may quote a SECRET", status)
}

func answer(w http.ResponseWriter, status int, messages ...*stored) {
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).Encode(struct {
		XMLName      xml.Name `xml:"QueueMessagesList"`
		QueueMessage []*stored
	}{QueueMessage: messages})
}

func number(r *http.Request, parameter string) int {
	n, _ := strconv.Atoi(r.URL.Query().Get(parameter))
	return n
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signature = r.URL.Query().Get("sig")
	name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/account/"), "/")
	messages, exists := s.queues[name]
	switch {
	case s.refused == r.Method+" "+name:
		refuse(w, http.StatusForbidden, "AuthorizationFailure")
	case r.Method == http.MethodPut && exists && r.URL.Query().Get("comp") == "metadata":
		s.metadata[name] = r.Header.Clone()
		maps.DeleteFunc(
			s.metadata[name],
			func(key string, _ []string) bool { return !strings.HasPrefix(key, "X-Ms-Meta-") },
		)
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodPut && exists:
		refuse(w, http.StatusConflict, "QueueAlreadyExists")
	case r.Method == http.MethodPut:
		s.queues[name] = nil
		w.WriteHeader(http.StatusCreated)
	case !exists:
		refuse(w, http.StatusNotFound, "QueueNotFound")
	case rest == "":
		maps.Copy(w.Header(), s.metadata[name])
		w.Header().Set("X-Ms-Approximate-Messages-Count", strconv.Itoa(len(messages)))
	case r.Method == http.MethodGet:
		s.get(w, r, name)
	case r.Method == http.MethodPost:
		s.put(w, r, name)
	default:
		s.delete(w, r, name, strings.TrimPrefix(rest, "messages/"))
	}
}

func (s *standIn) get(w http.ResponseWriter, r *http.Request, name string) {
	most := number(r, "numofmessages")
	if most < 1 || most > 32 {
		refuse(w, http.StatusBadRequest, "OutOfRangeQueryParameterValue")
		return
	}
	visible := slices.DeleteFunc(slices.Clone(s.queues[name]), func(m *stored) bool { return m.hiddenSeconds > 0 })
	visible = visible[:min(most, len(visible))]
	if !r.URL.Query().Has("peekonly") {
		for _, m := range visible {
			m.DequeueCount++
			m.PopReceipt = "receipt" + strconv.Itoa(m.DequeueCount)
			m.hiddenSeconds = number(r, "visibilitytimeout")
		}
	}
	answer(w, http.StatusOK, visible...)
}

func (s *standIn) put(w http.ResponseWriter, r *http.Request, name string) {
	var sent stored
	if err := xml.NewDecoder(r.Body).Decode(&sent); err != nil {
		refuse(w, http.StatusBadRequest, "InvalidXmlDocument")
		return
	}
	expires := time.Now().Add(7 * 24 * time.Hour)
	if number(r, "messagettl") == -1 {
		expires = never
	}
	m := s.add(name, sent.MessageText, time.Now(), expires)
	m.hiddenSeconds = number(r, "visibilitytimeout")
	answer(w, http.StatusCreated, m)
}

func (s *standIn) delete(w http.ResponseWriter, r *http.Request, name, id string) {
	i := slices.IndexFunc(s.queues[name], func(m *stored) bool { return m.MessageID == id })
	switch {
	case i < 0:
		refuse(w, http.StatusNotFound, "MessageNotFound")
	case s.queues[name][i].PopReceipt != r.URL.Query().Get("popreceipt"):
		refuse(w, http.StatusBadRequest, "PopReceiptMismatch")
	default:
		s.queues[name] = slices.Delete(s.queues[name], i, i+1)
		w.WriteHeader(http.StatusNoContent)
	}
}
