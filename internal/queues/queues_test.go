package queues

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fhiroperator/fhir-operator/dev/expect"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/internal/input"
)

// takeOne puts a message on the queue own, and takes it.
func takeOne(t *testing.T, s *standIn, account *Account, text string) (Own, Message) {
	own, err := account.Own("queues.intake", "own", []string{"theirs"})
	rig.Must(t, err)
	s.fill("own", text)
	messages, err := own.Take(t.Context(), time.Minute)
	rig.Must(t, err)
	return own, messages[0]
}

func TestAnApplicationsQueueIsNeverTheOperatorsOwn(t *testing.T) {
	_, err := new(Account).Own("queues.intake", "theirs", []string{"theirs"})
	expect.Equal(t, fmt.Sprint(err), "queues.intake is theirs, which is an application's queue: "+
		"the operator needs one of its own, that no manifest names")
}

func TestATakenMessageIsHiddenAndAlreadyGoneIsDone(t *testing.T) {
	s, account := newStandIn(t, "own")
	own, m := takeOne(t, s, account, "hint")
	expect.Equal(t, []any{m.Text, m.Tries, s.queues["own"][0].hiddenSeconds}, []any{"hint", 1, 60})
	for range 2 {
		rig.Must(t, own.Done(t.Context(), m))
		expect.Equal(t, s.texts("own"), []string{})
	}
}

func TestWhatIsPutBackWaitsWithNoTrySpentAndNeverExpires(t *testing.T) {
	s, account := newStandIn(t, "own")
	own, m := takeOne(t, s, account, "hint")
	rig.Must(t, own.PutBack(t.Context(), m, 30*time.Second))
	expect.Equal(t, s.texts("own"), []string{"hint"})
	back := s.queues["own"][0]
	expect.Equal(t, []any{back.DequeueCount, back.hiddenSeconds, back.ExpirationTime}, []any{0, 30, httpTime(never)})
}

func TestAMessageIsCopiedByteForByteBeforeItIsDeleted(t *testing.T) {
	const text = "not <JSON> &amp; é\t "
	s, account := newStandIn(t, "own")
	own, m := takeOne(t, s, account, text)
	err := own.SetAside(t.Context(), m)
	expect.Equal(t, fmt.Sprint(err), "queue own-poison: put: it does not exist: run operator queues ensure")
	expect.Equal(t, s.texts("own"), []string{text})

	s.queues["own-poison"] = nil
	rig.Must(t, own.SetAside(t.Context(), m))
	expect.Equal(t, s.texts("own"), []string{})
	poison, err := account.Peek(t.Context(), "own-poison")
	rig.Must(t, err)
	expect.Equal(t, []any{poison[0].Text, poison[0].Expires.IsZero()}, []any{text, true})
}

func TestAPeekSpendsNoTry(t *testing.T) {
	s, account := newStandIn(t)
	s.fill("theirs", slices.Repeat([]string{"m"}, 40)...)
	messages, err := account.Peek(t.Context(), "theirs")
	rig.Must(t, err)
	first := s.queues["theirs"][0]
	expect.Equal(t, []int{len(messages), first.DequeueCount, first.hiddenSeconds}, []int{32, 0, 0})
	expect.Equal(t, httpTime(messages[0].Expires), first.ExpirationTime)
}

func TestRedriveMovesUpToItsLimitByEitherName(t *testing.T) {
	s, account := newStandIn(t, "q")
	s.fill("q-poison", slices.Repeat([]string{"m"}, 40)...)
	moved, err := account.Redrive(t.Context(), "q-poison", 2)
	rig.Must(t, err)
	expect.Equal(t, moved, []string{"1", "2"})
	expect.Equal(t, s.queues["q-poison"][0].DequeueCount, 0)

	s.queues["q-poison"][0].hiddenSeconds = 60
	moved, err = account.Redrive(t.Context(), "q", 100)
	rig.Must(t, err)
	expect.Equal(t, []int{len(moved), len(s.queues["q"]), len(s.queues["q-poison"])}, []int{37, 39, 1})
}

func TestARedriveThatFailsLosesNothing(t *testing.T) {
	for refused, want := range map[string]string{
		"GET q-poison":    "queue q-poison: inspect: 403 AuthorizationFailure",
		"POST q":          "queue q: put: 403 AuthorizationFailure",
		"DELETE q-poison": "queue q-poison: delete: 403 AuthorizationFailure",
	} {
		s, account := newStandIn(t, "q")
		s.fill("q-poison", "m")
		s.refused = refused
		moved, err := account.Redrive(t.Context(), "q", 1)
		expect.Equal(t, []any{len(moved), fmt.Sprint(err), s.texts("q-poison")}, []any{0, want, []string{"m"}})
	}
}

func TestNoErrorQuotesACredential(t *testing.T) {
	_, err := FromConnectionString(input.NewSecret("AccountKey=SECRET"))
	expect.Equal(t, fmt.Sprint(err), "queues.connection_string is not valid: "+
		"it needs AccountName and AccountKey, or a SharedAccessSignature, and for Azurite a QueueEndpoint")

	_, account := newStandIn(t, "q")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = account.Peek(ctx, "q")
	expect.Equal(t, fmt.Sprint(err), "queue q: peek: context canceled")
}

func TestARotatedConnectionStringIsFollowed(t *testing.T) {
	s, _ := newStandIn(t, "q")
	path := filepath.Join(rig.Folder(t, "secret", s.connectionString("first")), "secret")
	secret := input.SecretFile(path)
	account, err := FromConnectionString(secret)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, []byte(s.connectionString("second")), 0o600))
	secret.Forget()
	_, err = account.Peek(t.Context(), "q")
	rig.Must(t, err)
	expect.Equal(t, s.signature, "second")
}
