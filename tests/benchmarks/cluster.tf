# The AWS resources of a scaleout cluster, for OpenTofu. `variables.py` reads their values from a
# cluster that scaleout made, and the benchmark checks that both leave the same inventory.

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "endpoint" { type = string }
variable "cluster" { type = any }

locals {
  c     = var.cluster
  zone  = "us-west-2a"
  disks = { for name, machine in local.c.machines : name => machine.data_disk if machine.data_disk != null }
}

provider "aws" {
  region                  = "us-west-2"
  access_key              = "testing"
  secret_key              = "testing"
  skip_metadata_api_check = true
  s3_use_path_style       = true
  default_tags { tags = { scaleout-cluster = local.c.name } }
  endpoints {
    autoscaling = var.endpoint
    ec2         = var.endpoint
    iam         = var.endpoint
    s3          = var.endpoint
    sts         = var.endpoint
    # Its client puts the account before the host's name, so moto is reached as its HTTP proxy.
    s3control = "http://s3-control.test"
  }
}

resource "aws_s3_bucket" "store" { bucket = local.c.bucket }

resource "aws_s3_object" "each" {
  for_each       = local.c.objects
  bucket         = aws_s3_bucket.store.id
  key            = each.key
  content_base64 = each.value
}

resource "aws_vpc" "main" { cidr_block = local.c.range }

resource "aws_internet_gateway" "main" { vpc_id = aws_vpc.main.id }

resource "aws_subnet" "each" {
  for_each          = local.c.subnets
  vpc_id            = aws_vpc.main.id
  cidr_block        = each.value
  availability_zone = local.zone
}

resource "aws_route_table" "each" {
  for_each = toset(["masters", "nodes"])
  vpc_id   = aws_vpc.main.id
}

resource "aws_route_table_association" "each" {
  for_each       = local.c.subnets
  subnet_id      = aws_subnet.each[each.key].id
  route_table_id = aws_route_table.each[each.key == "masters" ? "masters" : "nodes"].id
}

resource "aws_eip" "nat" { domain = "vpc" }

resource "aws_nat_gateway" "main" {
  allocation_id = aws_eip.nat.id
  subnet_id     = aws_subnet.each["masters"].id
  depends_on    = [aws_internet_gateway.main]
}

resource "aws_route" "masters" {
  route_table_id         = aws_route_table.each["masters"].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.main.id
}

resource "aws_route" "nodes" {
  route_table_id         = aws_route_table.each["nodes"].id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.main.id
}

resource "aws_vpc_endpoint" "s3" {
  vpc_id          = aws_vpc.main.id
  service_name    = "com.amazonaws.us-west-2.s3"
  route_table_ids = [aws_route_table.each["nodes"].id]
  depends_on      = [aws_nat_gateway.main]
}

resource "aws_security_group" "each" {
  for_each = local.c.roles
  name     = each.key
  vpc_id   = aws_vpc.main.id
  dynamic "ingress" {
    for_each = each.value.ingress
    content {
      protocol    = ingress.value.protocol
      from_port   = ingress.value.first
      to_port     = ingress.value.last
      cidr_blocks = ingress.value.sources
    }
  }
}

resource "aws_iam_role" "each" {
  for_each           = local.c.roles
  name               = each.key
  assume_role_policy = each.value.trust
}

resource "aws_iam_role_policy" "each" {
  for_each = local.c.roles
  name     = "bucket"
  role     = aws_iam_role.each[each.key].name
  policy   = each.value.policy
}

resource "aws_iam_instance_profile" "each" {
  for_each = local.c.roles
  name     = each.key
  role     = aws_iam_role.each[each.key].name
}

resource "aws_network_interface" "each" {
  for_each        = local.c.machines
  subnet_id       = aws_subnet.each["masters"].id
  private_ips     = [each.value.address]
  security_groups = [aws_security_group.each[each.value.role].id]
}

resource "aws_eip" "each" {
  for_each          = local.c.machines
  domain            = "vpc"
  network_interface = aws_network_interface.each[each.key].id
  depends_on        = [aws_internet_gateway.main]
}

resource "aws_ebs_volume" "each" {
  for_each          = local.disks
  availability_zone = local.zone
  size              = each.value
  type              = "gp3"
  encrypted         = true
}

resource "aws_instance" "each" {
  for_each             = local.c.machines
  ami                  = local.c.image
  instance_type        = each.value.type
  iam_instance_profile = aws_iam_instance_profile.each[each.value.role].name
  user_data_base64     = each.value.user_data
  primary_network_interface { network_interface_id = aws_network_interface.each[each.key].id }
  root_block_device {
    volume_size = each.value.boot_disk
    volume_type = "gp3"
    encrypted   = true
  }
}

resource "aws_volume_attachment" "each" {
  for_each    = local.disks
  device_name = "/dev/xvdf"
  instance_id = aws_instance.each[each.key].id
  volume_id   = aws_ebs_volume.each[each.key].id
}

resource "aws_launch_template" "each" {
  for_each               = local.c.pools
  name                   = each.key
  image_id               = local.c.image
  instance_type          = each.value.type
  user_data              = each.value.user_data
  vpc_security_group_ids = [aws_security_group.each[each.value.role].id]
  iam_instance_profile { name = aws_iam_instance_profile.each[each.value.role].name }
  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      volume_size           = each.value.boot_disk
      volume_type           = "gp3"
      encrypted             = true
      delete_on_termination = true
    }
  }
}

resource "aws_autoscaling_group" "each" {
  for_each            = local.c.pools
  name                = each.key
  min_size            = 0
  max_size            = each.value.count
  desired_capacity    = each.value.count
  force_delete        = true
  vpc_zone_identifier = [aws_subnet.each[each.value.subnet].id]
  launch_template {
    id      = aws_launch_template.each[each.key].id
    version = "$Latest"
  }
}
