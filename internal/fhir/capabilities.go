package fhir

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// capabilityTTL is how soon an upgrade of the server is noticed.
const capabilityTTL = time.Hour

// Capabilities is what the operator needs of a CapabilityStatement.
type Capabilities struct {
	Software, FHIRVersion string
	// Operations maps each operation's name, without its $, to its OperationDefinition's URL.
	Operations map[string]string
}

// HasDueEvents reports whether the server lists Fire Arrow's due-event operations.
func (c Capabilities) HasDueEvents() bool {
	_, subscribe := c.Operations[OpSubscribe]
	_, renew := c.Operations[OpRenew]
	return subscribe || renew
}

type capabilityCache struct {
	mu    sync.Mutex
	value Capabilities
	read  time.Time
}

func (c *capabilityCache) load() (value Capabilities, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, time.Since(c.read) < capabilityTTL
}

func (c *capabilityCache) store(value Capabilities) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value = value
	c.read = time.Now()
}

// Capabilities reads /metadata, at most once an hour: it is large. A server that withholds it has none.
func (c *Client) Capabilities(ctx context.Context) (Capabilities, error) {
	cached, fresh := c.server.capabilities.load()
	if fresh {
		return cached, nil
	}
	rep, err := c.do(ctx, definitionRequest("metadata", "CapabilityStatement"))
	if Rejected(err) {
		return Capabilities{}, nil
	}
	if err != nil {
		return cached, err
	}
	capabilities := parseCapabilities(gjson.Parse(rep.body))
	c.server.capabilities.store(capabilities)
	return capabilities, nil
}

// definitionRequest reads something that the server says of itself, which holds no clinical content.
func definitionRequest(path, resourceType string) request {
	return request{method: http.MethodGet, path: path, expect: resourceType, diagnostics: QuoteDiagnostics}
}

// parseCapabilities copies what it keeps, so that the large statement can be freed.
func parseCapabilities(statement gjson.Result) Capabilities {
	software := statement.Get("software.name").Str + " " + statement.Get("software.version").Str
	capabilities := Capabilities{
		Software:    strings.TrimSpace(software),
		FHIRVersion: strings.Clone(statement.Get("fhirVersion").Str),
		Operations:  map[string]string{},
	}
	for _, list := range []string{"rest.0.operation", `rest.0.resource.#(type=="CarePlan").operation`} {
		for _, operation := range statement.Get(list).Array() {
			name := strings.TrimPrefix(operation.Get("name").Str, "$")
			capabilities.Operations[strings.Clone(name)] = strings.Clone(operation.Get("definition").Str)
		}
	}
	return capabilities
}

// OperationInputs returns the types of an operation's inputs, by name. It returns nil if the server does not
// publish the operation's definition.
func (c *Client) OperationInputs(ctx context.Context, operation string) (map[string]string, error) {
	capabilities, err := c.Capabilities(ctx)
	id := path.Base(capabilities.Operations[operation])
	if err != nil || !ValidID(id) {
		return nil, err
	}
	rep, err := c.do(ctx, definitionRequest("OperationDefinition/"+id, "OperationDefinition"))
	if Rejected(err) {
		return nil, nil
	}
	// HAPI defines an operation that takes its Parameters whole as having no inputs, which says nothing.
	var inputs map[string]string
	for _, parameter := range gjson.Get(rep.body, `parameter.#(use=="in")#`).Array() {
		if inputs == nil {
			inputs = map[string]string{}
		}
		inputs[parameter.Get("name").Str] = parameter.Get("type").Str
	}
	return inputs, err
}

// Me returns the Type/id under which Fire Arrow knows the caller.
func (c *Client) Me(ctx context.Context) (string, error) {
	rep, err := c.do(ctx, request{method: http.MethodGet, path: "$me"})
	me := gjson.Parse(rep.body)
	return me.Get("resourceType").Str + "/" + me.Get("id").Str, err
}
