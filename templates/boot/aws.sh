# AWS: the instance metadata service (version 2), and S3 with the machine's own role.
AWS_BUCKET=<< bucket | shell >>
AWS_BUCKET_REGION=<< region | shell >>
AWS_DATA_VOLUME=<< data_volume | shell >> # set when a master is launched

# Secrets reach curl on its standard input, never as arguments.
aws_metadata() {
  local base=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}/latest token
  token=$(curl -fsS -m 10 --noproxy '*' -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$base/api/token") || return
  printf 'X-aws-ec2-metadata-token: %s\n' "$token" | curl -fsS -m 10 --noproxy '*' -H @- "$base/meta-data/$1"
}

aws_field() {
  printf '%s\n' "$2" | sed -n "s/.*\"$1\" *: *\"\([^\"]*\)\".*/\1/p"
}

# KEY, the file that is sent, then arguments for curl. Before version 8, curl leaves the digest to us.
aws_s3() {
  local base=${AWS_ENDPOINT_URL_S3:-https://s3.$AWS_BUCKET_REGION.amazonaws.com} identity login digest
  identity=$(aws_metadata iam/security-credentials/) || return
  login=$(aws_metadata "iam/security-credentials/$identity") || return
  digest=$(sha256sum <"$2") || return
  printf 'user = "%s:%s"\nheader = "x-amz-security-token: %s"\n' \
    "$(aws_field AccessKeyId "$login")" "$(aws_field SecretAccessKey "$login")" "$(aws_field Token "$login")" |
    curl -fsS -K - --connect-timeout 5 --speed-limit 1024 --speed-time 30 \
      --aws-sigv4 "aws:amz:$AWS_BUCKET_REGION:s3" -H "x-amz-content-sha256: ${digest%% *}" \
      "${@:3}" "$base/$AWS_BUCKET/$1"
}

store_get() {
  aws_s3 "$1" /dev/null -o "$2"
}

store_put() {
  aws_s3 "$1" "$2" -X PUT -H 'Content-Type: application/octet-stream' --data-binary "@$2" -o /dev/null
}

machine_facts() {
  local id address ending=
  id=$(aws_metadata instance-id) && address=$(aws_metadata local-ipv4) || return
  if [[ $role == node ]]; then ending=-${id#i-}; fi
  printf 'NAME=%s\nADDRESS=%s\n' "$group$ending" "$address"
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
