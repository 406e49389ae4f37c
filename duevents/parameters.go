package duevents

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	models "github.com/samply/golang-fhir-models/fhir-models/fhir"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/report"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// ParameterNames are what the server calls the inputs of its two operations.
type ParameterNames struct{ ChannelType, Endpoint, Payload, End string }

// Parameters builds an operation's input. A name that the server's definition lacks is an error, because the server
// would ignore it and answer 200. Where the server publishes no definition, the read-back is the only check.
func (r *Renewer) Parameters(
	ctx context.Context,
	operation string,
	end time.Time,
) ([]models.ParametersParameter, error) {
	declared, err := r.FHIR.OperationInputs(ctx, operation)
	if err != nil {
		return nil, fmt.Errorf("read the definition of $%s: %w", operation, err)
	}
	type input struct{ setting, name, value, typ string }
	inputs := []input{{"end", r.Names.End, report.Time(end), "instant"}}
	if operation == fhir.OpSubscribe {
		channel := subscriptions.QueueChannel(r.Queue)
		inputs = append(inputs,
			input{"channel_type", r.Names.ChannelType, channel.Type, "string"},
			input{"endpoint", r.Names.Endpoint, channel.Endpoint, "string"},
			input{"payload", r.Names.Payload, channel.Payload, "string"})
	}
	var parameters []models.ParametersParameter
	for _, in := range inputs {
		typ, known := declared[in.name]
		if declared != nil && !known {
			return nil, fmt.Errorf("$%s has no parameter %q: set renew.parameters.%s to one of %s",
				operation, in.name, in.setting, strings.Join(slices.Sorted(maps.Keys(declared)), ", "))
		}
		parameter := models.ParametersParameter{Name: in.name}
		switch {
		case typ == "dateTime":
			parameter.ValueDateTime = &in.value
		case typ == "code":
			parameter.ValueCode = &in.value
		case typ == "uri":
			parameter.ValueUri = &in.value
		case typ == "url":
			parameter.ValueUrl = &in.value
		case in.typ == "instant" && typ != "string":
			parameter.ValueInstant = &in.value
		default:
			parameter.ValueString = &in.value
		}
		parameters = append(parameters, parameter)
	}
	return parameters, nil
}
