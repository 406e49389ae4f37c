package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

// tagBytesPerSearch leaves room for a token in the 8 KB that HAPI allows a request's URL and headers.
const tagBytesPerSearch = 5000

// tagsPerSearch is as many of the longest as fit that, and a page.
func tagsPerSearch(declared []subscriptions.Declared) int {
	longest := 1
	for _, d := range declared {
		longest = max(longest, len(url.QueryEscape(d.Tag.String()+",")))
	}
	return max(1, min(tagBytesPerSearch/longest, fhir.PageSize-1))
}

// List returns the Subscriptions that a search finds.
func List(ctx context.Context, client *fhir.Client, params url.Values) (fhir.Listing[subscriptions.Live], error) {
	q := fhir.Query{Type: "Subscription", Params: params, Diagnostics: fhir.QuoteDiagnostics}
	parse := func(e fhir.Entry) (subscriptions.Live, error) { return subscriptions.ParseLive(e.JSON) }
	return fhir.List(ctx, client, q, parse, nil)
}

// observeEach returns all that the diff for each attempt rests on.
func (p *pass) observeEach(ctx context.Context, attempts []*attempt) ([]subscriptions.Observed, error) {
	p.reconciler.asked.Store(new(time.Now()))
	defer p.reconciler.asked.Store(nil)
	if p.request.ID != "" && len(attempts) > 0 {
		observed, err := p.observeByID(ctx)
		return []subscriptions.Observed{observed}, err
	}
	declared := make([]subscriptions.Declared, len(attempts))
	for i, a := range attempts {
		declared[i] = a.declared
	}
	all, err := Observe(ctx, p.reconciler.FHIR, declared, p.request.All)
	for i, observed := range all {
		a := attempts[i]
		isMissing := len(observed.Copies) == 0 && observed.Doubt == nil && !a.declared.Absent
		if isMissing && p.request.Goal == Repair && a.err == nil {
			all[i], a.err = p.observeMissing(ctx, a, observed)
		}
	}
	return all, err
}

func (p *pass) observeByID(ctx context.Context) (subscriptions.Observed, error) {
	listing, err := List(ctx, p.reconciler.FHIR, url.Values{"_id": {p.request.ID}})
	if err != nil {
		return subscriptions.Observed{}, err
	}
	if err := listing.Doubt(); err != nil {
		return subscriptions.Observed{}, err
	}
	copies := slices.DeleteFunc(listing.Items, func(l subscriptions.Live) bool { return l.ID != p.request.ID })
	if len(copies) == 0 {
		return subscriptions.Observed{}, errors.New("the server has no Subscription/" + p.request.ID)
	}
	return subscriptions.Observed{Copies: copies, Now: listing.Clock}, nil
}

// Observe finds the copies of each declaration, in their order. All is every declaration, or may be left out.
func Observe(
	ctx context.Context,
	client *fhir.Client,
	declared, all []subscriptions.Declared,
) ([]subscriptions.Observed, error) {
	return observeInBatches(ctx, client, declared, all, tagsPerSearch(declared))
}

func observeInBatches(
	ctx context.Context,
	client *fhir.Client,
	declared, all []subscriptions.Declared,
	size int,
) ([]subscriptions.Observed, error) {
	var found []subscriptions.Observed
	for batch := range slices.Chunk(declared, size) {
		observed, err := observeBatch(ctx, client, batch, all)
		if err == nil && observed[0].Doubt != nil && len(batch) > 1 { // The doubt may be about only one of them.
			observed, err = observeInBatches(ctx, client, batch, all, (len(batch)+1)/2)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, observed...)
	}
	return found, nil
}

func observeBatch(
	ctx context.Context,
	client *fhir.Client,
	batch, all []subscriptions.Declared,
) ([]subscriptions.Observed, error) {
	tokens := make([]string, len(batch))
	for i, d := range batch {
		tokens[i] = d.Tag.String()
	}
	hits, err := List(ctx, client, url.Values{"_tag": {strings.Join(tokens, ",")}})
	if err != nil {
		return nil, fmt.Errorf("find Subscriptions: %w", err)
	}
	isStray := func(hit subscriptions.Live) bool {
		_, isDeclared := declarationOf(batch, hit)
		return !isDeclared
	}
	if slices.ContainsFunc(hits.Items, isStray) {
		return nil, errors.New("find Subscriptions: the server returned one without the tag that was searched for")
	}
	found := make([]subscriptions.Observed, len(batch))
	for i, d := range batch {
		observed := subscriptions.Observed{Now: hits.Clock, Doubt: hits.Doubt()}
		for _, hit := range hits.Items {
			if hit.Carries(d.Tag) {
				observed.Copies = append(observed.Copies, hit)
				observed.Shared = cmp.Or(observed.Shared, declaring(all, hit, d.Name))
			}
		}
		found[i] = observed
	}
	return found, nil
}

// declaring names a declaration, other than except, whose tag a Subscription carries.
func declaring(declared []subscriptions.Declared, live subscriptions.Live, except string) string {
	for _, d := range declared {
		if d.Name != except && live.Carries(d.Tag) {
			return d.Name
		}
	}
	return ""
}

// observeMissing adds what matters before a create.
func (p *pass) observeMissing(
	ctx context.Context,
	a *attempt,
	observed subscriptions.Observed,
) (subscriptions.Observed, error) {
	if p.request.Unsure && !p.request.DryRun {
		if err := p.checkDefaultsAreInCharge(ctx); err != nil {
			return observed, err
		}
	}
	if len(subscriptions.WithEffect(a.declared.Flaws(), subscriptions.Mismatches)) > 0 {
		observed.HadFlaws = p.hadFlaws(ctx, a)
	}
	if p.request.Force {
		return observed, nil
	}
	twins, err := p.twins(ctx, a.declared)
	observed.Twins = twins.Items
	observed.Doubt = twins.Doubt()
	return observed, err
}

// checkDefaultsAreInCharge asks the server what the database cannot say. They are, if they made some of their
// Subscriptions and all the rest are as they would have made them, or if the server has none at all.
func (p *pass) checkDefaultsAreInCharge(ctx context.Context) error {
	observed, err := Observe(ctx, p.reconciler.FHIR, p.request.All, p.request.All)
	if err != nil {
		return err
	}
	isTheirs := func(l subscriptions.Live) bool { return l.Mark == subscriptions.MadeByDefaults }
	made, unadopted := false, false
	for i, d := range p.request.All {
		unadopted = unadopted || d.IsUnadopted(observed[i].Copies)
		made = made || slices.ContainsFunc(observed[i].Copies, isTheirs)
	}
	if made && !unadopted {
		return nil
	}
	butHeartbeat := url.Values{"_tag:not": {subscriptions.HeartbeatTag}}
	all := fhir.Query{Type: "Subscription", Params: butHeartbeat, Diagnostics: fhir.QuoteDiagnostics}
	if count, err := p.reconciler.FHIR.Count(ctx, all); err != nil || count == 0 {
		return err
	}
	return errors.New("it is not created while the database cannot say what is deployed, " +
		"since the server shows other work than the embedded defaults'")
}

// twins finds the undeclared Subscriptions that a new one would make a second route beside.
func (p *pass) twins(ctx context.Context, d subscriptions.Declared) (fhir.Listing[subscriptions.Live], error) {
	criteria, _ := subscriptions.ParseCriteria(d.Criteria) // The manifests' loader has checked them.
	params := subscriptions.Selecting(criteria.Types...)
	if d.Channel.Queue() != "" { // Any other endpoint may hold a secret, which has no place in a URL.
		params.Set("url", d.Channel.Endpoint)
	}
	found, err := List(ctx, p.reconciler.FHIR, params)
	found.Items = slices.DeleteFunc(found.Items, func(l subscriptions.Live) bool {
		theirs, _ := subscriptions.ParseCriteria(l.Criteria)
		return l.Channel.Endpoint != d.Channel.Endpoint || !theirs.Overlaps(criteria) ||
			l.Carries(d.Tag) || declaring(p.request.All, l, "") != ""
	})
	return found, err
}
