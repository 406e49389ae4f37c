package stack

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/queueerror"
)

// Azurite is Microsoft's emulator of Storage Queues. It keeps them on disk: in memory, it freezes for minutes when it
// collects a few thousand deleted messages.
type Azurite struct {
	*Service
	ConnectionString string
	Client           *azqueue.ServiceClient
}

// StartAzurite starts one, with an account and a key of its own.
func StartAzurite() (*Azurite, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	s, err := newService("azurite", asCaller)
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	const connection = "DefaultEndpointsProtocol=http;AccountName=projo;AccountKey=%s;QueueEndpoint=http://%s/projo"
	a := &Azurite{Service: s, ConnectionString: fmt.Sprintf(connection, key, address(s.Port))}
	if err == nil {
		a.Client, err = azqueue.NewServiceClientFromConnectionString(a.ConnectionString, nil)
	}
	if err != nil {
		return a, err
	}
	s.command = []string{
		"env", "AZURITE_ACCOUNTS=projo:" + key,
		"node", filepath.Join(root, ".dev/azurite/node_modules/azurite/dist/src/queue/main.js"),
		"--queueHost", "127.0.0.1",
		"--queuePort", strconv.Itoa(s.Port),
		"--skipApiVersionCheck",
		"--disableTelemetry",
		"--location", s.dir,
		"--silent",
	}
	return a, s.Start()
}

// Enqueue puts a message on a queue, which it creates if need be.
func (a *Azurite) Enqueue(name, text string) error {
	ctx := context.Background()
	queue := a.Client.NewQueueClient(name)
	_, err := queue.EnqueueMessage(ctx, text, nil)
	if !queueerror.HasCode(err, queueerror.QueueNotFound) {
		return err
	}
	if _, err := queue.Create(ctx, nil); err != nil {
		return err
	}
	_, err = queue.EnqueueMessage(ctx, text, nil)
	return err
}
