{{- /*
Helm maps every object to its kind before it creates any, so the release that brings the CRD cannot
hold these. It makes them as hooks, marked as its own, and the next upgrade adopts them.
*/}}
{{- $pack := .Values.defaultRules }}
{{- if $pack.enabled }}
{{- $early := include "sightline.packIsHooks" . }}
{{- $unknown := $pack.exclude | default list }}
{{- range $path, $_ := .Files.Glob "rules/*.yaml" }}
{{- range regexSplit "(?m)^---\\s*$" ($.Files.Get $path) -1 }}
{{- with $rule := fromYaml . }}
  {{- with .Error }}{{ fail (printf "%s: %s" $path .) }}{{ end }}
  {{- $unknown = without $unknown .metadata.name }}
  {{- $onHost := eq (.spec.scope | default "") "Host" }}
  {{- if and (not (has .metadata.name ($pack.exclude | default list))) (or $.Values.host.enabled (not $onHost)) }}
    {{- range ternary (list "nodeSelector") (list "podSelector" "namespaceSelector") $onHost }}
      {{- if get $pack . }}{{ $_ := set $rule.spec . (get $pack .) }}{{ end }}
    {{- end }}
    {{- $ours := dict "labels" (include "sightline.labels" (list $ "rule") | fromYaml) }}
    {{- if $early }}
      {{- $_ := set $ours "annotations" (dict
        "helm.sh/hook" "post-install,post-upgrade"
        "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace) }}
    {{- end }}
---
{{ merge (dict "metadata" $ours) $rule | toYaml }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with $unknown }}
  {{- fail (printf "defaultRules.exclude: the pack has no rule %s" (join ", " .)) }}
{{- end }}
{{- end }}
