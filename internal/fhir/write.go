package fhir

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	models "github.com/samply/golang-fhir-models/fhir-models/fhir"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/internal/report"
)

// The operations that the client may call.
const (
	OpSubscribe = "subscribe-due-events"
	OpRenew     = "renew-due-events"
	OpTrigger   = "trigger-subscription"
)

// allowedWrites is every write that the operator may make. Writing a clinical resource, even a tag on one, would
// fire a Subscription and message a patient.
var allowedWrites = regexp.MustCompile(strings.ReplaceAll(`^(`+
	`POST Subscription|`+
	`PUT Subscription/ID|`+
	`DELETE Subscription/ID/_history/ID|`+
	`POST Subscription/ID/\$`+OpTrigger+`|`+
	`POST CarePlan/ID/\$(`+OpSubscribe+`|`+OpRenew+`))$`, "ID", `\.*[\w-][\w.-]*`))

func (c *Client) permit(req request) error {
	switch {
	case req.method == http.MethodGet:
		return nil
	case c.ReadOnly:
		return unsent(req, errors.New("this command only reads"))
	case !allowedWrites.MatchString(req.line()):
		return unsent(req, errors.New("the operator never makes this write"))
	}
	return nil
}

// Intent is what the audit record says about a write.
type Intent struct {
	Reason      string
	Change      report.Change
	Diagnostics Diagnostics
}

func (c *Client) write(ctx context.Context, req request, intent Intent) (reply, error) {
	req.diagnostics = intent.Diagnostics
	rep, err := c.do(ctx, req)
	if id := gjson.Get(rep.body, "id").Str; err == nil && intent.Change.Resource == "" && id != "" {
		intent.Change.Resource = req.path + "/" + id
	}
	if c.Audit != nil {
		c.Audit(intent.Reason, intent.Change, err)
	}
	return rep, err
}

// CreateSubscription creates a Subscription unless one matches the condition, and says whether this call did.
func (c *Client) CreateSubscription(
	ctx context.Context,
	body, condition string,
	intent Intent,
) (created bool, err error) {
	req := request{
		method: http.MethodPost,
		path:   "Subscription",
		body:   body,
		header: http.Header{"If-None-Exist": {condition}},
	}
	rep, err := c.write(ctx, req, intent)
	return rep.status == http.StatusCreated, err
}

func ifMatch(version string) http.Header { return http.Header{"If-Match": {`W/"` + version + `"`}} }

// UpdateSubscription replaces one version of a Subscription.
func (c *Client) UpdateSubscription(ctx context.Context, id, version, body string, intent Intent) error {
	req := request{method: http.MethodPut, path: "Subscription/" + id, body: body, header: ifMatch(version)}
	_, err := c.write(ctx, req, intent)
	return err
}

// DeleteSubscription deletes one version of a Subscription. HAPI ignores If-Match here, but heeds the URL.
func (c *Client) DeleteSubscription(ctx context.Context, id, version string, intent Intent) error {
	path := "Subscription/" + id + "/_history/" + version
	_, err := c.write(ctx, request{method: http.MethodDelete, path: path, header: ifMatch(version)}, intent)
	return err
}

// Call invokes an operation on a Type/id.
func (c *Client) Call(
	ctx context.Context,
	target, operation string,
	parameters []models.ParametersParameter,
	intent Intent,
) error {
	_, err := c.write(ctx, operationRequest(target, operation, parameters), intent)
	return err
}

// Trigger has the server deliver resources, given as Type/id, to one Subscription.
func (c *Client) Trigger(ctx context.Context, subscriptionID string, refs []string, intent Intent) error {
	_, err := c.write(ctx, triggerRequest(subscriptionID, refs), intent)
	return err
}

// TriggerItself has the server deliver a Subscription to itself. That stores nothing, and so is not audited.
func (c *Client) TriggerItself(ctx context.Context, subscriptionID string) error {
	req := triggerRequest(subscriptionID, []string{"Subscription/" + subscriptionID})
	req.diagnostics = QuoteDiagnostics
	_, err := c.do(ctx, req)
	return err
}

func triggerRequest(subscriptionID string, refs []string) request {
	parameters := make([]models.ParametersParameter, len(refs))
	for i := range refs {
		parameters[i] = models.ParametersParameter{Name: "resourceId", ValueUri: &refs[i]}
	}
	return operationRequest("Subscription/"+subscriptionID, OpTrigger, parameters)
}

// operationRequest knows that only a renewal, which names a fixed end, is safe to repeat.
func operationRequest(target, operation string, parameters []models.ParametersParameter) request {
	body, _ := json.Marshal(models.Parameters{Parameter: parameters}) // They hold only strings.
	return request{
		method:       http.MethodPost,
		path:         target + "/$" + operation,
		body:         string(body),
		unrepeatable: operation != OpRenew,
	}
}
