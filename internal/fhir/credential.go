package fhir

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Credential supplies bearer tokens.
type Credential interface {
	Token(ctx context.Context) (string, error)
	// Forget drops the token that the server has just refused.
	Forget()
}

// StaticToken sends a secret as it is, less any "Bearer " that was pasted with it.
func StaticToken(secret *input.Secret) Credential { return staticToken{secret} }

type staticToken struct{ secret *input.Secret }

func (s staticToken) Forget() { s.secret.Forget() }

var bearerPrefix = regexp.MustCompile(`(?i)^bearer\s+`)

func (s staticToken) Token(context.Context) (string, error) {
	token, err := s.secret.Value()
	token = bearerPrefix.ReplaceAllString(token, "")
	if strings.ContainsAny(token, " \t\r\n") {
		return "", errors.New("fhir.token has a space or a line break inside it")
	}
	return token, err
}

// ClientCredentials gets tokens by the OAuth2 client credentials grant.
func ClientCredentials(client *http.Client, tokenURL, id string, secret *input.Secret, scopes []string) Credential {
	return newRefreshing(func(ctx context.Context) (string, time.Time, error) {
		value, err := secret.Value()
		if err != nil {
			return "", time.Time{}, err
		}
		grant := clientcredentials.Config{ClientID: id, ClientSecret: value, TokenURL: tokenURL, Scopes: scopes}
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its own text quotes the reply.
			code := errorCode.FindString(refused.ErrorCode)
			err = fmt.Errorf("fhir.token_url answered %d %s", refused.Response.StatusCode, code)
		}
		if err != nil {
			return "", time.Time{}, err
		}
		return token.AccessToken, token.Expiry, nil
	})
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,30}$`)

// AzureIdentity gets tokens from Entra. It makes the identity anew each time, since one keeps a cache of its own
// that would hand back a token that the server has refused.
func AzureIdentity(identity func() (azcore.TokenCredential, error), request policy.TokenRequestOptions) Credential {
	return newRefreshing(func(ctx context.Context) (string, time.Time, error) {
		credential, err := identity()
		if err != nil {
			return "", time.Time{}, err
		}
		token, err := credential.GetToken(ctx, request)
		return token.Token, token.ExpiresOn, err
	})
}

// refreshing keeps a token for four fifths of its life, and for the rest of it if no new one can be had.
type refreshing struct {
	fetch func(context.Context) (token string, expires time.Time, err error)
	// turn is a lock that a waiter can give up on.
	turn             chan struct{}
	token            string
	refresh, expires time.Time
}

func newRefreshing(fetch func(context.Context) (string, time.Time, error)) *refreshing {
	return &refreshing{fetch: fetch, turn: make(chan struct{}, 1)}
}

func (r *refreshing) Token(ctx context.Context) (string, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if time.Now().Before(r.refresh) {
		return r.token, nil
	}
	token, expires, err := r.fetch(ctx)
	switch {
	case err != nil && time.Now().Before(r.expires):
		token, expires = r.token, r.expires
	case err != nil:
		return "", err
	case expires.IsZero():
		expires = time.Now().Add(time.Hour)
	}
	r.token = token
	r.expires = expires
	r.refresh = time.Now().Add(time.Until(expires) * 4 / 5)
	return token, nil
}

func (r *refreshing) Forget() {
	r.turn <- struct{}{}
	r.refresh, r.expires = time.Time{}, time.Time{}
	<-r.turn
}
