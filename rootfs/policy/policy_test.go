package policy

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func stored(t *testing.T) string {
	text, err := os.ReadFile("testdata/version-1.json")
	require.NoError(t, err)
	return string(text)
}

func TestAStoredPolicyOpensWholeAndKeepsItsDigest(t *testing.T) {
	text := stored(t)
	for _, variant := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n\t")} {
		p, digest, err := Parse([]byte(variant))
		require.NoError(t, err)
		again, err := json.Marshal(p)
		require.NoError(t, err)
		require.JSONEq(t, text, string(again))
		require.Equal(t, "0479d8845437a7f1ce9e256795fd8c813f591473dcbb021ef7ee5851a5c53879", fmt.Sprintf("%x", digest))
	}
}

func TestABadPolicyIsRefusedWithItsCause(t *testing.T) {
	for _, c := range [][3]string{
		{`"version": 1`, `"version": 2`, "does not have version 1"},
		{`"version": 1,`, `"version": 1`, "give the JSON"},
		{`"logs"`, `"log"`, `unknown field "log"`},
		{`"name": "main"`, `"name": "../main"`, "give each its own"},
		{`:100"`, `:0"`, "a number of blocks"},
		{`["solve", "--fast"]`, `[]`, "it has no args"},
		{`"/work"`, `"work"`, "give an absolute path"},
		{`"PATH=/bin"`, `"HOSTNAME=x"`, "name each variable once"},
		{`"/input"`, `"/input/"`, "no slash at its end"},
		{`"/input"`, `"/proc/sys"`, "lies in /dev, /proc or /sys"},
		{`"/scratch"`, `"/input/scratch"`, "the node could lead it anywhere"},
		{`"/var/cache"`, `"/scratch"`, "would hide"},
		{`"subPath": "main"`, `"subPath": "../x"`, "must stay inside"},
		{`"from": "image"`, `"from": "disk"`, "write node, memory or image"},
	} {
		_, _, err := Parse([]byte(strings.Replace(stored(t), c[0], c[1], 1)))
		require.ErrorContains(t, err, c[2])
	}
}
