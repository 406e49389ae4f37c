package subscriptions

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// Where a Subscription has extensions.
const (
	ownExtensions     = "extension"
	channelExtensions = "channel.extension"
)

// The extensions that have fields of their own.
const (
	deletesExtension = "http://hapifhir.io/fhir/StructureDefinition/subscription-send-delete-messages"
	markExtension    = "urn:fhir-operator:written-by"
)

// IsReservedExtension reports whether a manifest may not declare an extension with this URL.
func IsReservedExtension(url string) bool { return url == deletesExtension || url == markExtension }

// Mark is what a Subscription says of the manifests that last shaped it. It is kept on the server, so that it is known
// with or without a database.
type Mark string

// The marks.
const (
	Unmarked        Mark = ""
	MadeByDefaults  Mark = "defaults"
	EditedByCommand Mark = "command"
)

// Overrules reports whether a copy that differs was last shaped by another process of the operator, whose edit is no
// sign of a rival writer.
func (d Declared) Overrules(live Live) bool { return !d.Default && live.Mark != Unmarked }

// Extension is one FHIR extension.
type Extension struct {
	URL string
	// JSON is the whole of it, written the same way for all that mean the same.
	JSON string
	// Secret says that its value is never shown.
	Secret bool
}

var secretName = regexp.MustCompile(`(?i)(secret|token|password|credential|authorization|key)[^/]*$`)

// NewExtension reads one from valid JSON.
func NewExtension(text string) Extension {
	canonical, _ := json.Marshal(gjson.Parse(text).Value()) // It was JSON before.
	parsed := gjson.ParseBytes(canonical)
	return Extension{URL: parsed.Get("url").Str, JSON: parsed.Raw, Secret: holdsSecret(parsed, false)}
}

// holdsSecret looks for text under a URL that ends like a secret's name, and for an address with what an endpoint's may
// not show, in an extension and those within it.
func holdsSecret(extension gjson.Result, underSecretName bool) bool {
	underSecretName = underSecretName || secretName.MatchString(extension.Get("url").Str)
	for key, value := range extension.ForEach {
		switch key.Str {
		case "extension":
			isSecret := func(inner gjson.Result) bool { return holdsSecret(inner, underSecretName) }
			if slices.ContainsFunc(value.Array(), isSecret) {
				return true
			}
		case "url", "id":
		default:
			isText := value.Type == gjson.String || value.Type == gjson.JSON
			hidesPath := key.Str == "valueUrl" && withoutPath(value.Str) != value.Str
			hidesQuery := key.Str == "valueUri" && withoutCredentials(value.Str) != value.Str
			if underSecretName && isText || hidesPath || hidesQuery {
				return true
			}
		}
	}
	return false
}

// Kept returns the extension, or if it holds a secret, one whose Keep stands for all of it.
func (e Extension) Kept() Extension {
	if e.Secret {
		text, _ := json.Marshal(map[string]string{"url": e.URL, "valueString": Keep})
		e.JSON = string(text)
	}
	return e
}

func (e Extension) text() string { return gjson.Get(e.JSON, "valueString").Str }
func (e Extension) isKept() bool { return e.text() == Keep }

// Extensions is a list of them. A declared list owns the URLs that it has, and leaves all others alone.
type Extensions []Extension

func withURL(url string) string { return `#(url=="` + url + `")` }

func parseExtensions(list gjson.Result) (extensions Extensions) {
	for _, item := range list.Array() {
		if !IsReservedExtension(item.Get("url").Str) {
			extensions = append(extensions, NewExtension(item.Raw))
		}
	}
	return extensions
}

func (list Extensions) urls() (urls []string) {
	for _, e := range list {
		if !slices.Contains(urls, e.URL) {
			urls = append(urls, e.URL)
		}
	}
	return urls
}

func (list Extensions) withURL(url string) (texts []string) {
	for _, e := range list {
		if e.URL == url {
			texts = append(texts, e.JSON)
		}
	}
	return texts
}

func (list Extensions) isSecret(url string) bool {
	return slices.ContainsFunc(list, func(e Extension) bool { return e.URL == url && e.Secret })
}

// resolve fills the kept and unseen secrets in from a live list. It is not ok if a kept one cannot be found.
func (list Extensions) resolve(live Extensions) (resolved Extensions, ok bool) {
	resolved = slices.Clone(list)
	unused := slices.Clone(live)
	for i, e := range list {
		if !e.isKept() && !strings.Contains(e.text(), Unseen) {
			continue
		}
		found := slices.IndexFunc(unused, func(other Extension) bool {
			return other.URL == e.URL && (e.isKept() || meets(e.text())(other.text()))
		})
		if found >= 0 {
			resolved[i].JSON = unused[found].JSON
			unused = slices.Delete(unused, found, found+1)
		} else if e.isKept() {
			return list, false
		}
	}
	return resolved, true
}

func (e *edit) correctExtensions(path string, want, have Extensions, held isHeld) {
	for _, url := range want.urls() {
		name := path + " " + url
		before := have.withURL(url)
		after := want.withURL(url)
		if slices.Equal(before, after) || held(name) {
			continue
		}
		e.setExtensions(path, url, after...)
		secret := want.isSecret(url) || have.isSecret(url)
		field := report.Field{Name: name, Before: values(before, secret), After: values(after, secret)}
		e.fields = append(e.fields, field)
	}
}

// values describes extensions without their URLs.
func values(texts []string, secret bool) string {
	shown := make([]string, len(texts))
	for i, text := range texts {
		shown[i], _ = sjson.Delete(text, "url")
		if secret {
			shown[i] = masked
		}
	}
	return strings.Join(shown, ", ")
}

// setExtensions replaces those with one URL, and keeps the others as they were written.
func (e *edit) setExtensions(path, url string, texts ...string) {
	var list []string
	for _, item := range gjson.Get(e.json, path).Array() {
		if item.Get("url").Str != url {
			list = append(list, item.Raw)
		}
	}
	list = append(list, texts...)
	if len(list) == 0 {
		e.set(path, nil)
		return
	}
	e.json, _ = sjson.SetRaw(e.json, path, "["+strings.Join(list, ",")+"]")
}

func (e *edit) mark(m Mark) {
	if m == Unmarked {
		e.setExtensions(ownExtensions, markExtension)
		return
	}
	e.setExtensions(ownExtensions, markExtension, `{"url":"`+markExtension+`","valueCode":"`+string(m)+`"}`)
}
