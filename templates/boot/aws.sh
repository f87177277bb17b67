# AWS: the instance metadata service (version 2), and S3 with the machine's own role.
# Secrets reach other programs through pipes only. Few are started, as each is dear on a slow machine.
AWS_BUCKET=<< bucket | shell >>
AWS_BUCKET_REGION=<< region | shell >>
AWS_DATA_VOLUME=<< data_volume | shell >> # set when a master is launched
AWS_LOGIN_FILE=/run/scaleout-aws-login

# aws_metadata PATH CURL_ARGUMENT...: sets `answer`. The caller's `session` holds the service's token.
aws_metadata() {
  answer=$(exec curl -fsS -m 40 --noproxy '*' -H @- "${@:2}" \
    "${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}/latest/$1" 2>&1 \
    < <(echo "${session:+X-aws-ec2-metadata-token: $session}")) && return
  echo "instance metadata $1: ${answer##*curl: }" >&2
  return 1
}

aws_session() {
  aws_metadata api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 600' && session=$answer
}

# aws_hash TEXT: sets `digest`. TEXT may hold escapes such as \x00.
aws_hash() {
  digest=$(exec sha256sum < <(printf %b "$1"))
  digest=${digest:0:64}
}

# aws_hmac KEY TEXT: sets `digest`. KEY is in hexadecimal.
aws_hmac() {
  local i byte inner='' outer=''
  for ((i = 0; i < 128; i += 2)); do
    byte=0x0${1:i:2}
    printf -v inner '%s\\x%02x' "$inner" $((byte ^ 0x36))
    printf -v outer '%s\\x%02x' "$outer" $((byte ^ 0x5c))
  done
  aws_hash "$inner$2"
  for ((i = 0; i < 64; i += 2)); do outer+=\\x${digest:i:2}; done
  aws_hash "$outer"
}

# Sets `key_id`, `token` and the signing key for `day`, and keeps them for later calls.
aws_log_in() {
  local session='' answer part i fields=()
  aws_session && aws_metadata meta-data/iam/security-credentials/ &&
    aws_metadata "meta-data/iam/security-credentials/$answer" || return
  for part in AccessKeyId SecretAccessKey Token Expiration; do
    if [[ ! $answer =~ \"$part\"\ *:\ *\"([^\"]+)\" ]]; then
      echo "instance metadata: the role's credentials have no $part" >&2
      return 1
    fi
    fields+=("${BASH_REMATCH[1]}")
  done
  key_id=${fields[0]} token=${fields[2]} part=AWS4${fields[1]} digest=
  for ((i = 0; i < ${#part}; i++)); do printf -v digest %s%02x "$digest" "'${part:i:1}"; done
  for part in "$day" "$AWS_BUCKET_REGION" s3 aws4_request; do aws_hmac "$digest" "$part"; done
  signing_key=$digest
  (
    umask 077
    part=$AWS_LOGIN_FILE.$BASHPID
    echo "$day ${fields[3]} $key_id $signing_key $token" >"$part" && exec mv "$part" "$AWS_LOGIN_FILE"
  ) 2>/dev/null || true
}

# aws_s3 GET|PUT KEY FILE. It signs by itself, because curl before 7.86 leaves the token out of its signature.
aws_s3() {
  local url=${AWS_ENDPOINT_URL_S3:-https://s3.$AWS_BUCKET_REGION.amazonaws.com} transfer=(-T "$3")
  local now soon day kept_day='' expiry key_id signing_key token digest reply status problem=''
  url=${url%/}/$AWS_BUCKET/$2
  [[ $1 == PUT ]] || transfer=(-o "$3")
  TZ=UTC0 printf -v now '%(%Y%m%dT%H%M%SZ)T' -1
  TZ=UTC0 printf -v soon '%(%FT%T)T' $((EPOCHSECONDS + 240)) # AWS has the next ones ready 300 s ahead.
  day=${now%T*}
  read -r kept_day expiry key_id signing_key token 2>/dev/null <"$AWS_LOGIN_FILE" || kept_day=
  if [[ $kept_day != "$day" || $expiry < $soon ]]; then
    kept_day=
    aws_log_in || return 1
  fi

  local place=${url#*://} scope=$day/$AWS_BUCKET_REGION/s3/aws4_request
  local names='host;x-amz-content-sha256;x-amz-date;x-amz-security-token'
  local headers="host:${place%%/*}\nx-amz-content-sha256:UNSIGNED-PAYLOAD\nx-amz-date:$now\nx-amz-security-token:$token\n"
  aws_hash "$1\n/${place#*/}\n\n$headers\n$names\nUNSIGNED-PAYLOAD"
  aws_hmac "$signing_key" "AWS4-HMAC-SHA256\n$now\n$scope\n$digest"
  headers+="Authorization: AWS4-HMAC-SHA256 Credential=$key_id/$scope, SignedHeaders=$names, Signature=$digest\n"
  if ! reply=$(exec curl -gsS --connect-timeout 40 --speed-limit 1024 --speed-time 60 -H @- -w '%{http_code}' \
    "${transfer[@]}" "$url" 2>&1 < <(printf %b "$headers")); then
    reply=${reply##*curl: }
    echo "S3 $1 $2: ${reply%%$'\n'*}" >&2
    return 1
  fi
  status=${reply: -3}
  [[ $status != 200 ]] || return 0

  # The rest of an error page can quote the token.
  [[ $1 == PUT ]] || read -r -N 2000 reply 2>/dev/null <"$3" || true
  if [[ $reply =~ \<Code\>([A-Za-z.]+) ]]; then problem=${BASH_REMATCH[1]}; fi
  # Whoever may not list the bucket is told so in place of NoSuchKey.
  if [[ $problem == NoSuchKey || ($problem == AccessDenied && $reply == *'perform: s3:ListBucket'*) ]]; then
    echo "S3 $1 $2: HTTP $status $problem: there is no such object" >&2
    return 44
  fi
  if [[ $problem =~ Token|InvalidAccessKeyId|SignatureDoesNotMatch ]]; then
    rm -f "$AWS_LOGIN_FILE"
    if [[ -n $kept_day && $# == 3 ]]; then
      aws_s3 "$@" again
      return
    fi
  fi
  if [[ $reply =~ \<Message\>([^\<[:cntrl:]]+) ]]; then problem+=": ${BASH_REMATCH[1]:0:400}"; fi
  echo "S3 $1 $2: HTTP $status $problem" >&2
  return 1
}

# A failure leaves the file as it was.
store_get() {
  local status=0 part=$2.$BASHPID
  aws_s3 GET "$1" "$part" || status=$?
  if ((status == 0)); then mv "$part" "$2"; else rm -f "$part" && return "$status"; fi
}

store_put() { aws_s3 PUT "$1" "$2"; }

machine_facts() {
  local session='' answer name=$group
  aws_session || return
  if [[ $role == node ]]; then
    aws_metadata meta-data/instance-id || return
    name+=-${answer#i-}
  fi
  aws_metadata meta-data/local-ipv4 || return
  printf 'NAME=%s\nADDRESS=%s\n' "$name" "$answer"
}

# Nitro instances number their disks in any order, so there only the serial number tells.
data_device() {
  local device
  for device in "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_$AWS_DATA_VOLUME" /dev/xvdf; do
    if [[ -b $device ]]; then
      echo "$device"
      return
    fi
  done
  return 1
}
