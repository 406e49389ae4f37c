package queues

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
)

// identityKey names the metadata by which a queue that was deleted and made again is told from the one before it. Azure
// does not say when a queue was made, and whoever sends to a missing queue may well make it.
const identityKey = "fhiroperatorid"

// identityIn allows for the SDK, which gives keys in the case of HTTP headers.
func identityIn(metadata map[string]*string) string {
	for key, value := range metadata {
		if strings.EqualFold(key, identityKey) {
			return deref(value)
		}
	}
	return ""
}

// identify adds an identity to a queue's other metadata. It returns none if it may not.
func (a *Account) identify(ctx context.Context, name string) string {
	identity := rand.Text()
	err := a.call(name, "set metadata", func(q *azqueue.QueueClient) error {
		properties, err := q.GetProperties(ctx, nil)
		if err != nil {
			return err
		}
		if has := identityIn(properties.Metadata); has != "" {
			identity = has
			return nil
		}
		metadata := map[string]*string{identityKey: &identity}
		maps.Copy(metadata, properties.Metadata)
		_, err = q.SetMetadata(ctx, &azqueue.SetMetadataOptions{Metadata: metadata})
		return err
	})
	if err != nil {
		return ""
	}
	return identity
}
