// Package kube tests what is shipped for Kubernetes: the objects, on a real API server, and the example workflow, by
// make kube; and the image, by make image.
package kube

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

func background(t *testing.T, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = stack.Tethered(syscall.SIGKILL)
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

type kubectl func(stdin string, args ...string) (string, error)

func startAPIServer(t *testing.T) kubectl {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	dir := rig.Folder(t, "tokens.csv", "token,admin,admin,system:masters\n", "key.pem", string(keyPEM))
	etcd := fmt.Sprint("http://127.0.0.1:", stack.FreePort())
	port := strconv.Itoa(stack.FreePort())
	background(t, "etcd",
		"--data-dir", dir+"/etcd",
		"--listen-client-urls", etcd,
		"--advertise-client-urls", etcd,
		"--listen-peer-urls", fmt.Sprint("http://127.0.0.1:", stack.FreePort()),
	)
	background(t, "kube-apiserver",
		"--etcd-servers", etcd,
		"--bind-address", "127.0.0.1",
		"--advertise-address", "127.0.0.1",
		"--endpoint-reconciler-type", "none",
		"--secure-port", port,
		"--cert-dir", dir,
		"--token-auth-file", dir+"/tokens.csv",
		"--service-account-issuer", "https://127.0.0.1",
		"--service-account-key-file", dir+"/key.pem",
		"--service-account-signing-key-file", dir+"/key.pem",
		"--service-cluster-ip-range", "10.0.0.0/24",
	)
	connection := []string{
		"--server", "https://127.0.0.1:" + port,
		"--token", "token",
		"--certificate-authority", dir + "/apiserver.crt",
		"--warnings-as-errors",
	}
	run := func(stdin string, args ...string) (string, error) {
		cmd := exec.Command("kubectl", append(args, connection...)...)
		cmd.Stdin = strings.NewReader(stdin)
		cmd.Env = []string{"HOME=" + dir}
		output, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("kubectl %v: %s", args, output)
		}
		return string(output), err
	}
	rig.Eventually(t, "the API server is ready", func() bool {
		_, err := run("", "get", "--raw", "/readyz")
		return err == nil
	})
	return run
}

func needPrograms(t *testing.T) {
	if _, err := exec.LookPath("kube-apiserver"); err != nil {
		t.Skip("run make kube")
	}
}

func TestTheObjectsApplyAndTheBinaryRunsAsDeployed(t *testing.T) {
	needPrograms(t)
	run := startAPIServer(t)
	must := func(stdin string, args ...string) string {
		output, err := run(stdin, args...)
		rig.Must(t, err)
		return output
	}
	for _, folder := range []string{"base", "overlays/azure"} {
		namespace := filepath.Base(folder)
		must("", "create", "namespace", namespace)
		const security = "pod-security.kubernetes.io/"
		must("", "label", "namespace", namespace, security+"enforce=restricted", security+"warn=restricted")
		must("", "apply", "-n", namespace, "-k", "../../manifests/"+folder)
		// The level is enforced on Pods, and no controller runs here to make one.
		deployment := must("", "get", "-n", namespace, "deployment/fhir-operator", "-o", "json")
		template := gjson.Get(deployment, "spec.template").Raw
		pod := rig.Edit(template, "apiVersion", "v1", "kind", "Pod", "metadata.name", "one")
		must(pod, "create", "-n", namespace, "-f", "-")
		asRoot := rig.Edit(pod, "metadata.name", "two", "spec.securityContext.runAsNonRoot", false)
		if _, err := run(asRoot, "create", "-n", namespace, "-f", "-"); err == nil {
			t.Fatal("the restricted level is not enforced")
		}

		// Its mounts are laid out under a folder, and its paths moved there.
		root := t.TempDir()
		move := strings.NewReplacer(
			"/etc/operator", root+"/etc/operator",
			"/var/cache", root+"/var/cache",
			`":9090"`, "127.0.0.1:0",
			`":8080"`, "127.0.0.1:0",
		).Replace
		container := gjson.Get(pod, "spec.containers.0")
		o := rig.Built(t)
		o.Env = nil
		for _, variable := range container.Get("env").Array() {
			o.Env = append(o.Env, variable.Get("name").Str+"="+move(variable.Get("value").Str))
		}
		m := rig.NewInMemory(t).Listen()
		files := secrets(t, m)
		for _, mount := range container.Get("volumeMounts").Array() {
			dir := move(mount.Get("mountPath").Str)
			volume := gjson.Get(pod, `spec.volumes.#(name=="`+mount.Get("name").Str+`")`)
			rig.Must(t, os.MkdirAll(dir, 0o700))
			var data gjson.Result
			if volume.Get("secret").Exists() {
				data = gjson.Parse(files)
			}
			if name := volume.Get("configMap.name"); name.Exists() {
				data = gjson.Get(must("", "get", "-n", namespace, "configmap/"+name.Str, "-o", "json"), "data")
			}
			for name, text := range data.Map() {
				moved := strings.Replace(move(text.Str), "http://fire-arrow:8080/fhir", m.URL, 1)
				rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(moved), 0o400))
			}
		}
		o.Run(0, "validate")
		if namespace == "azure" {
			continue // It would call Azure.
		}
		p := o.Start(container.Get("args.0").Str)
		p.AwaitLog(`"msg":"started"`)
		for _, probe := range []string{"livenessProbe", "readinessProbe"} {
			p.Admin().OK("GET", container.Get(probe + ".httpGet.path").Str[1:], "")
		}
		rig.Eventually(t, "every job has run", func() bool {
			status := p.Admin().OK("GET", "status", "")
			return status.Get("[healthy,queues.#,subscriptions.#,views.0.loaded]").Raw == "[true,14,4,true]"
		})
		p.Intake().OK("POST", "events", rig.Event("Created", "a", 1))
		o.Run(0, "status")
		p.Terminate()
	}
}

// secrets starts the services, and returns the Secret's files as JSON.
func secrets(t *testing.T, server *rig.InMemory) string {
	cluster, err := stack.StartPostgres(false)
	t.Cleanup(cluster.Close)
	rig.Must(t, err)
	azurite, err := stack.StartAzurite()
	rig.Must(t, err)
	t.Cleanup(azurite.Close)
	server.DeliverTo(azurite.Enqueue)
	return rig.Edit("{}",
		"fhir-token", "token\n",
		"database-url", cluster.URL("postgres"),
		"queues-connection-string", azurite.ConnectionString,
		"intake-key", rig.IntakeKey,
	)
}
