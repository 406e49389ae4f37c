// Package queues works with Azure Storage Queues.
//
// It takes messages only from the operator's own queue and from poison queues: even a get without a delete would hide
// an application's message and spend one of its five tries. A message is copied before it is deleted, byte for byte,
// and the copy never expires. No error quotes a message or a credential.
package queues

import (
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// Account is a storage account's queue service. It is safe for concurrent use.
type Account struct {
	connectionString *input.Secret

	mu       sync.Mutex
	client   *azqueue.ServiceClient
	madeFrom string
}

func options() *azqueue.ClientOptions {
	return &azqueue.ClientOptions{
		Retry: policy.RetryOptions{MaxRetries: 2, RetryDelay: 200 * time.Millisecond, TryTimeout: 10 * time.Second},
	}
}

// FromConnectionString follows a connection string, which may be rotated.
func FromConnectionString(secret *input.Secret) (*Account, error) {
	a := &Account{connectionString: secret}
	_, err := a.queue("")
	return a, err
}

// FromIdentity uses an Azure identity.
func FromIdentity(serviceURL string, identity azcore.TokenCredential) (*Account, error) {
	client, err := azqueue.NewServiceClient(serviceURL, identity, options())
	return &Account{client: client}, err
}

var errConnectionString = errors.New("queues.connection_string is not valid: " +
	"it needs AccountName and AccountKey, or a SharedAccessSignature, and for Azurite a QueueEndpoint")

// queue makes a new client whenever the connection string has changed.
func (a *Account) queue(name string) (*azqueue.QueueClient, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	value, err := a.connectionString.Value()
	if err != nil {
		return nil, err
	}
	if value != a.madeFrom {
		client, err := azqueue.NewServiceClientFromConnectionString(value, options())
		if err != nil {
			return nil, errConnectionString
		}
		a.client = client
		a.madeFrom = value
	}
	return a.client.NewQueueClient(name), nil
}

// errMissing is the cause of an error about a queue that does not exist.
var errMissing = errors.New("it does not exist: run operator queues ensure")

// call runs one step on a queue, and shortens its error to what is safe to show.
func (a *Account) call(name, step string, do func(*azqueue.QueueClient) error) error {
	client, err := a.queue(name)
	if err == nil {
		err = do(client)
	}
	if err == nil {
		return nil
	}
	if queueerror.HasCode(err, queueerror.QueueNotFound) {
		err = errMissing
	} else if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		err = fmt.Errorf("%d %s", refusal.StatusCode, refusal.ErrorCode)
	} else if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // The URL may hold a shared access signature.
	}
	return fmt.Errorf("queue %s: %s: %w", name, step, err)
}
