package firearrow

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// The kinds of fault.
const (
	// Status answers with Fault.Status, and echoes the request in its diagnostics.
	Status = "status"
	// Delay holds the request up before it runs, and SlowReply after.
	Delay     = "delay"
	SlowReply = "slow-reply"
	// LostReply runs the request and drops the connection.
	LostReply = "lost-reply"
	CutBody   = "cut-body"
	HTML      = "html"
	// Outcome answers 200 with an OperationOutcome.
	Outcome = "outcome"
	// NextLink gives a Bundle a next link to Fault.Link, or to itself.
	NextLink = "next-link"
	// Torn writes Fault.Resource after a search has sorted its page, and before it loads it.
	Torn = "torn"
	// StopsEarly drops the second half of a page, and its next link.
	StopsEarly = "stops-early"
	// Endless answers with an empty page that links to another.
	Endless = "endless"
)

// Fault spoils the requests that have its method, if it names one, and its text in their path or query.
type Fault struct {
	Kind, Method, Contains string
	// Times is how many requests it spoils. Zero is all.
	Times    int
	Status   int
	Delay    time.Duration
	Link     string
	Resource string
	// Diagnostics is added to those of a Status or an Outcome.
	Diagnostics string
	// Then, if set, is called once the request has run, before its reply is sent.
	Then func() `json:"-"`
}

// Inject replaces the faults.
func (s *Server) Inject(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
	for _, fault := range faults {
		s.faults = append(s.faults, &fault)
	}
}

func (s *Server) takeFault(req Request) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, fault := range s.faults {
		if (fault.Method == "" || fault.Method == req.Method) &&
			strings.Contains(req.Path+"?"+req.Query, fault.Contains) {
			fault.Times--
			if fault.Times == 0 {
				s.faults = slices.Delete(s.faults, i, i+1)
			}
			return *fault
		}
	}
	return Fault{}
}

func (f Fault) wait(r *http.Request) {
	select {
	case <-time.After(f.Delay):
	case <-r.Context().Done():
	}
}

// before returns a reply for the faults that keep a request from running.
func (f Fault) before(r *http.Request, req Request) (reply, bool) {
	echo := f.Diagnostics + " " + req.Query + " " + req.Body + " " + r.Header.Get("Authorization")
	switch f.Kind {
	case Status:
		rep := refuse(f.Status, echo)
		if f.Delay > 0 {
			rep.header.Set("Retry-After", strconv.Itoa(int(f.Delay.Seconds())))
		}
		return rep, true
	case Outcome:
		return refuse(http.StatusOK, echo), true
	case HTML:
		header := http.Header{"Content-Type": {"text/html"}}
		return reply{http.StatusOK, header, "<html>Sign in " + echo + "</html>"}, true
	case Endless:
		return endlessPage(r), true
	case Delay:
		f.wait(r)
	case Torn:
		r.Header.Set("X-Put-Before-Load", f.Resource)
	case NextLink, StopsEarly:
		r.Header.Set("Accept-Encoding", "identity") // The reply is edited.
	}
	return reply{}, false
}

func endlessPage(r *http.Request) reply {
	params := r.URL.Query()
	offset, _ := strconv.Atoi(params.Get("_offset"))
	params.Set("_offset", strconv.Itoa(offset+200))
	next := "http://" + r.Host + r.URL.Path + "?" + params.Encode()
	body, _ := sjson.Set(`{"resourceType":"Bundle","type":"history","link":[{"relation":"next"}]}`, "link.0.url", next)
	return answer(http.StatusOK, body)
}

func stopEarly(bundle string) string {
	entries := gjson.Get(bundle, "entry").Array()
	if len(entries) < 2 {
		return bundle
	}
	var kept []string
	for _, entry := range entries[:len(entries)/2] {
		kept = append(kept, entry.Raw)
	}
	bundle, _ = sjson.SetRaw(bundle, "entry", "["+strings.Join(kept, ",")+"]")
	bundle, _ = sjson.Delete(bundle, "link")
	bundle, _ = sjson.Set(bundle, "total", len(kept))
	return bundle
}

// write sends a reply, spoiled by the faults that come after a request has run.
func (f Fault) write(w http.ResponseWriter, r *http.Request, rep reply) {
	if f.Then != nil {
		f.Then()
	}
	switch f.Kind {
	case SlowReply:
		f.wait(r)
	case LostReply:
		panic(http.ErrAbortHandler)
	case CutBody:
		rep.body = rep.body[:len(rep.body)/2]
	case StopsEarly:
		rep.body = stopEarly(rep.body)
	case NextLink:
		if f.Link == "" {
			f.Link = "http://" + r.Host + r.URL.RequestURI()
		}
		if gjson.Get(rep.body, "resourceType").Str == "Bundle" {
			rep.body, _ = sjson.Set(rep.body, "link", []map[string]string{{"relation": "next", "url": f.Link}})
		}
	}
	w.WriteHeader(rep.status)
	_, _ = io.WriteString(w, rep.body)
}
