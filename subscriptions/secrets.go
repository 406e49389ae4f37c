package subscriptions

import (
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const (
	// Keep ends a declared endpoint, header or extension whose secret part stays as the server has it.
	Keep = "${keep}"
	// Unseen stands for a secret that a review does not have. Any text meets it.
	Unseen = "${unseen}"
	masked = "***"
)

// withoutCredentials is the start of an endpoint, up to its user or its query.
func withoutCredentials(endpoint string) string {
	if u, err := url.Parse(strings.TrimSuffix(endpoint, Keep)); err != nil || u.User != nil {
		scheme, _, _ := strings.Cut(endpoint, ":")
		return scheme + ":"
	}
	if path, _, ok := strings.Cut(endpoint, "?"); ok {
		return path + "?"
	}
	return endpoint
}

// withoutPath is the start of an endpoint, up to the end of its host.
func withoutPath(endpoint string) string {
	public := withoutCredentials(endpoint)
	scheme, rest, isURL := strings.Cut(public, "://")
	if host, _, hasPath := strings.Cut(rest, "/"); isURL && hasPath {
		return scheme + "://" + host + "/"
	}
	return public
}

// public is the start of an endpoint that can hold no secret. A path may hold one, unless this channel spells it out.
func (c Channel) public(endpoint string) string {
	spelled := withoutCredentials(strings.TrimSuffix(c.Endpoint, Keep))
	switch unspelled := withoutPath(endpoint); {
	case c.SecretEndpoint:
		return ""
	case strings.HasPrefix(endpoint, spelled) && len(spelled) > len(unspelled):
		return spelled
	default:
		return unspelled
	}
}

func (c Channel) hide(endpoint, with string) string {
	if public := c.public(endpoint); public != endpoint {
		return public + with
	}
	return endpoint
}

// Mask makes an endpoint fit to show, as far as this declared channel vouches for it. The zero Channel suits the
// endpoint of a Subscription that nothing declares.
func (c Channel) Mask(endpoint string) string { return c.hide(endpoint, masked) }

// Kept returns a channel with Keep in place of every secret, as far as this declared channel can tell them.
func (c Channel) Kept(actual Channel) Channel {
	kept := actual
	kept.Endpoint = c.hide(actual.Endpoint, Keep)
	kept.SecretEndpoint = false
	kept.Headers = slices.Clone(actual.Headers)
	for i, header := range actual.Headers {
		kept.Headers[i] = Keep
		if name, named := headerName(header); named {
			kept.Headers[i] = name + ": " + Keep
		}
	}
	kept.Extensions = c.Extensions.Kept(actual.Extensions)
	return kept
}

// Kept returns extensions with Keep in place of every secret, their own or one that this declared list knows of.
func (list Extensions) Kept(actual Extensions) (kept Extensions) {
	for _, e := range actual {
		e.Secret = e.Secret || list.isSecret(e.URL)
		kept = append(kept, e.Kept())
	}
	return kept
}

// HoldsNoSecret reports whether the server's answer to a write over this copy, or over none, can be shown.
func (d Declared) HoldsNoSecret(target Live) bool {
	isShown := func(endpoint string) bool { return d.Channel.Mask(endpoint) == endpoint }
	extensions := slices.Concat(d.Extensions, d.Channel.Extensions, target.Extensions, target.Channel.Extensions)
	return len(d.Channel.Headers)+len(target.Channel.Headers) == 0 &&
		isShown(d.Channel.Endpoint) && isShown(target.Channel.Endpoint) &&
		!slices.ContainsFunc(extensions, func(e Extension) bool { return e.Secret })
}

// headerName returns the name of a channel header. One that is not "Name: value" may be all secret.
func headerName(header string) (name string, named bool) {
	name, _, named = strings.Cut(header, ":")
	if !named || strings.ContainsAny(name, " =$") {
		return "header", false
	}
	return name, true
}

func maskHeaders(headers []string) string {
	shown := make([]string, len(headers))
	for i, header := range headers {
		name, _ := headerName(header)
		shown[i] = name + ": " + masked
	}
	return strings.Join(shown, ", ")
}

// hasKept reports whether a declaration leaves a secret to the server, so that it cannot tell a wrong one.
func (d Declared) hasKept() bool {
	_, needsNone := d.resolve(Live{})
	return !needsNone
}

// keepsOtherSecrets reports whether two copies each have the secrets that a declaration keeps, and not the same.
func (d Declared) keepsOtherSecrets(a, b Live) bool {
	fromA, okA := d.resolve(a)
	fromB, okB := d.resolve(b)
	return okA && okB && !reflect.DeepEqual(fromA, fromB)
}

// meets returns the test of whether a live text is a declared one, but for its Keep and Unseen parts.
func meets(declared string) func(live string) bool {
	start, isKept := strings.CutSuffix(declared, Keep)
	if !isKept && !strings.Contains(declared, Unseen) {
		return func(live string) bool { return live == declared }
	}
	pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(start)), regexp.QuoteMeta(Unseen), ".+")
	if !isKept {
		pattern += "$"
	}
	form, err := regexp.Compile(pattern) // A secret may not be UTF-8.
	return func(live string) bool { return err == nil && live != "" && form.MatchString(live) }
}

// resolve fills the kept and unseen parts of a declaration in from a live copy. It is not ok if a kept one cannot be
// found.
func (d Declared) resolve(live Live) (resolved Declared, ok bool) {
	ok = true
	fill := func(declared string, candidates ...string) string {
		if i := slices.IndexFunc(candidates, meets(declared)); i >= 0 {
			return candidates[i]
		}
		ok = ok && !strings.HasSuffix(declared, Keep)
		return declared
	}
	c := &d.Channel
	c.Endpoint = fill(c.Endpoint, live.Channel.Endpoint)
	c.Headers = slices.Clone(c.Headers)
	unused := slices.Clone(live.Channel.Headers)
	for i, header := range c.Headers {
		c.Headers[i] = fill(header, unused...)
		unused = slices.DeleteFunc(unused, func(h string) bool { return h == c.Headers[i] })
	}
	var ownFound, channelsFound bool
	d.Extensions, ownFound = d.Extensions.resolve(live.Extensions)
	c.Extensions, channelsFound = c.Extensions.resolve(live.Channel.Extensions)
	return d, ok && ownFound && channelsFound
}
