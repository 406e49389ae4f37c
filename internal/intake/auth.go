package intake

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// errDenied is for a credential known to be bad. Event Grid never retries a 401, so any doubt is another error.
var errDenied = errors.New("the credential is missing or wrong")

// Callers says who may call.
type Callers struct {
	// Key holds the valid keys, parted by commas or line breaks.
	Key, DispatchSecret *input.Secret
	// Entra is nil unless callers may bring an Entra token.
	Entra *Entra
}

// matches compares in constant time, whatever the lengths.
func matches(secret *input.Secret, offered ...string) error {
	value, err := secret.Value()
	if err != nil {
		return err
	}
	found := 0
	for key := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == '\n' }) {
		valid := sha256.Sum256([]byte(strings.TrimSpace(key)))
		for _, candidate := range offered {
			if candidate != "" {
				sum := sha256.Sum256([]byte(candidate))
				found |= subtle.ConstantTimeCompare(valid[:], sum[:])
			}
		}
	}
	if found == 0 {
		return errDenied
	}
	return nil
}

func (c Callers) authorizeDispatcher(r *http.Request) error {
	return matches(c.DispatchSecret, r.Header.Get("X-Sidecar-Dispatch-Secret"))
}

func (c Callers) authorizeCaller(r *http.Request) error {
	bearer := bearerToken(r)
	// A base64 key that was pasted into a URL arrives with spaces for its plus signs.
	code := strings.ReplaceAll(r.URL.Query().Get("code"), " ", "+")
	err := matches(c.Key, r.Header.Get("X-Functions-Key"), code, bearer)
	isJWT := strings.Count(bearer, ".") == 2
	if errors.Is(err, errDenied) && c.Entra != nil && isJWT {
		return c.Entra.verify(r.Context(), bearer)
	}
	return err
}

// bearerToken is empty for a request that brings none.
func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Entra checks a token's signature, expiry, issuer, audience and application.
type Entra struct {
	Issuer, Audience string
	AppIDs           []string

	verifier atomic.Pointer[oidc.IDTokenVerifier]
}

func (e *Entra) verify(ctx context.Context, raw string) error {
	if e.verifier.Load() == nil {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: 10 * time.Second}), e.Issuer)
		if err != nil {
			return fmt.Errorf("discover intake.entra.issuer: %w", err)
		}
		e.verifier.Store(provider.Verifier(&oidc.Config{ClientID: e.Audience}))
	}
	token, err := e.verifier.Load().Verify(ctx, raw)
	const keysUnavailable = "failed to verify signature: fetching keys" // The library has no type for it.
	if err != nil && strings.HasPrefix(err.Error(), keysUnavailable) {
		return errors.New("the issuer's signing keys cannot be fetched")
	}
	var claims struct{ AppID, Azp string }
	if err != nil || token.Claims(&claims) != nil || !slices.Contains(e.AppIDs, cmp.Or(claims.Azp, claims.AppID)) {
		return errDenied
	}
	return nil
}
