package finding

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	// Arguments are parted by ¦, and each secret is «marked».
	for _, line := range []string{
		"app¦--password=«two words»¦--port=80",
		"app¦--db-password¦«two words»¦--verbose",
		"app¦-token¦«abc»¦next",
		"env¦AWS_SECRET_ACCESS_KEY=«a/b+c»¦DB_PASS=«x»¦MYSQL_PWD=«y»¦PWD=/tmp¦app",
		"java¦-Dspring.datasource.password=«x»¦-jar¦app.jar",
		"sh¦-c¦export API_KEY=«x» && app --token «y» --secret '«a b»' --name z",
		`sh¦-c¦run PGPASSWORD="«a \" b»" psql`,
		"psql¦postgres://app:«p@ss»@db:5432/shop",
		"wget¦https://example.com/a?user=me&access_token=«x»&X-Amz-Signature=«y»&page=2",
		"curl¦-H¦Authorization: «Basic eDp5»¦-H¦X-Api-Key: «x»¦-H¦Accept: text/plain",
		`curl¦-d¦{"user": "me", "password": "«a b»", "n": 1}`,
		"/usr/bin/curl¦-su¦me:«x»¦https://example.com:8443/",
		"sh¦-c¦curl -s --user me:«x» example.com",
		"mysql¦-uroot¦-p«x»¦shop",
		"sshpass¦-p¦«x»¦ssh¦-p¦22¦host",
		"docker¦login¦-u¦me¦-p¦«x»¦example.com",
		"redis-cli¦-a¦«x»¦ping",
		"openssl¦rsa¦-passin¦pass:«x»",
		"kubectl¦create¦secret¦generic¦db¦--from-literal=password=«x»",
		"echo¦«eyJhbGciOiJub25lIn0.e30.x»¦«ghp_" + strings.Repeat("a", 36) + "»",
		"echo¦-----BEGIN EC PRIVATE KEY-----«\nabc\n-----END EC PRIVATE KEY-----»¦b",
		"app¦--password=«\xff\n»¦\xfe",

		"cat¦/etc/passwd¦/var/run/secrets/kubernetes.io/serviceaccount/token",
		"app¦--password-file=/etc/app/password¦--token-path¦/a¦--password-stdin¦--author=me",
		"app¦--no-password¦--port¦80¦¦",
		"sh¦-c¦mysql -p shop; mkdir -p a; docker run -u 1:1 -p 80:80 task-runner-with-a-very-long-name",
		"python¦-m¦http.server",
	} {
		args := strings.Split(strings.NewReplacer("«", "", "»", "").Replace(line), "¦")
		want := line
		for strings.Contains(want, "«") {
			before, rest, _ := strings.Cut(want, "«")
			_, after, _ := strings.Cut(rest, "»")
			want = before + Redacted + after
		}
		given := slices.Clone(args)
		if got := strings.Join(Redact(args), "¦"); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if !slices.Equal(args, given) {
			t.Errorf("the arguments themselves became %q", args)
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("curl\x00-u\x00a:b\x00--token\x00\x00password=\"")
	f.Fuzz(func(t *testing.T, line string) {
		args := append(strings.Split(line, "\x00"), "--password=hunter2")
		shown := Redact(args)
		if len(shown) != len(args) || strings.Contains(shown[len(shown)-1], "hunter2") {
			t.Errorf("%q became %q", args, shown)
		}
	})
}

func TestWithin(t *testing.T) {
	long := strings.Repeat("\x1bé", 1300)
	whole := &Record{ID: "1", Policy: "p", Target: "/" + long, Process: (&Process{Path: long, Args: []string{"cat", long, "b"}}).Actor()}
	before := string(whole.JSON())
	if whole.Within(len(before)) != whole {
		t.Error("a record that fits was changed")
	}
	for _, size := range []int{3000, 8000} {
		var got Record
		encoded := whole.Within(size).JSON()
		if err := json.Unmarshal(encoded, &got); err != nil || len(encoded) > size {
			t.Fatalf("%d bytes for %d: %v", len(encoded), size, err)
		}
		if !got.Truncated || !got.Process.ArgsCut || got.Process.Args[0] != "cat" || len(got.Target) < 50 || !strings.HasPrefix(whole.Target, got.Target) {
			t.Errorf("cut to %d bytes: %s", size, encoded)
		}
	}
	if string(whole.JSON()) != before {
		t.Error("the record that sinks share was changed")
	}
}
